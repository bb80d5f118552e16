"""One rank of a run: FOLDER, and "whole", "kill" or "resume". It trains from a dataset and from a stream."""

import os
import signal
import sys

from support import arguments, tiny_model
from transformers import TrainerCallback

import hf_textcorpora as htc

KINDS = ("dataset", "stream")


class Kill(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == 5:
            os.kill(os.getpid(), signal.SIGKILL)


def run(folder, mode, kinds=KINDS, dropout=0.0):
    """A step has twelve rows, which divide no epoch."""
    for kind in kinds:
        job = htc.prepare("arabic", sample=True, streaming=kind == "stream")
        model = tiny_model("bert", job.tokenizer, hidden_dropout_prob=dropout)
        size, steps = (3, 2) if "RANK" in os.environ else (12, 1)
        settings = {"per_device_train_batch_size": size, "gradient_accumulation_steps": steps, "use_cpu": True}
        settings |= {"optim": "sgd", "learning_rate": 0.5, "save_strategy": "steps", "save_steps": 2}
        args = arguments(f"{folder}/{kind}", max_steps=7, **settings)
        trainer = job.trainer(model, args, callbacks=[Kill()] * (mode == "kill" and kind == kinds[-1]))
        trainer.train(resume_from_checkpoint=mode == "resume" and f"{folder}/{kind}/checkpoint-4")
        trainer.save_model()
        # 17 rows do not divide by two ranks, and the row that evens them out must not count.
        assert abs(trainer.evaluate()["eval_loss"] - job.evaluate(model)["loss"]) < 1e-5


if __name__ == "__main__":
    run(*sys.argv[1:])
