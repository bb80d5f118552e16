"""One rank of a run under `torchrun`: FOLDER and "plain", "kill" or "resume"."""

import os
import signal
import sys

from support import arguments, tiny_model
from transformers import TrainerCallback

import hf_textcorpora as htc

folder, mode = sys.argv[1:]
job = htc.prepare("arabic", sample=True, streaming=True)
model, seen = tiny_model("bert", job.tokenizer, hidden_dropout_prob=0.2), []
model.register_forward_pre_hook(lambda _, __, batch: seen.append(batch["input_ids"].tolist()), with_kwargs=True)


class Kill(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if mode == "kill" and state.global_step == 5:
            os.kill(os.getpid(), signal.SIGKILL)


settings = {"per_device_train_batch_size": 3, "use_cpu": True, "ddp_backend": "gloo", "learning_rate": 0.01}
args = arguments(folder, max_steps=8, save_strategy="steps", save_steps=3, **settings)
trainer = job.trainer(model, args, callbacks=[Kill()])
trainer.train(resume_from_checkpoint=mode == "resume")
trainer.save_model()

expected = htc.StreamBatches(
    job.dataset["train"], job.collator, 3, seed=42, epochs=2, rank=args.process_index, world_size=2
)
assert args.world_size == 2
assert seen == [batch["input_ids"].tolist() for batch in expected][3 * (mode == "resume") :]
# 17 rows do not divide by two ranks, and the row that evens them out must not count.
for rows in (job.dataset["validation"], htc.prepare("arabic", sample=True).dataset["validation"]):
    assert abs(trainer.evaluate(rows)["eval_loss"] - job.evaluate(model)["loss"]) < 1e-5
