"""Runs over several real ranks on loopback: G5, G7, G8, G10 and G11, and the `train` command."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
import transformers
import two_ranks
from architectures import architecture
from filelock import FileLock
from packaging.version import Version
from safetensors.torch import load_file
from support import ROOT, arguments, cli, forked, letters, tiny_model, torchrun

import hf_textcorpora as htc
from hf_textcorpora.jobs.trainer import JobTrainer


def weights(folder, kinds=two_ranks.KINDS):
    return [load_file(folder / kind / "model.safetensors") for kind in kinds]


def succeeds(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_two_ranks_give_the_weights_of_one_with_twice_the_batch_also_after_a_kill(tmp_path):
    script, one, cut, moved = ROOT / "tests/two_ranks.py", tmp_path / "one", tmp_path / "cut", tmp_path / "moved"
    two_ranks.run(one, "whole")
    assert torchrun(script, cut, "kill").returncode != 0
    assert sorted(os.listdir(cut / "stream")) == ["checkpoint-2", "checkpoint-4"]
    torch.testing.assert_close(weights(cut, ["dataset"]), weights(one, ["dataset"]), atol=1e-5, rtol=0)
    shutil.copytree(cut, moved)
    succeeds(forked(two_ranks.run, cut, "resume", ranks=2))
    # What two ranks began, one finishes.
    two_ranks.run(moved, "resume")
    for folder in (cut, moved):
        torch.testing.assert_close(weights(folder), weights(one), atol=1e-5, rtol=0)


def test_a_resumed_run_of_two_ranks_has_the_same_dropout(tmp_path):
    found = []
    for mode in ("whole", "resume"):
        succeeds(forked(two_ranks.run, tmp_path, mode, ["stream"], 0.2, ranks=2))
        found.append(weights(tmp_path, ["stream"]))
    torch.testing.assert_close(*found, atol=0, rtol=0)


def packed_job(**options):
    return htc.prepare("dialogs", sample=True, pack=True, max_length=64, **options)


def sharded(folder):
    from torch.distributed.fsdp import fully_shard

    job = packed_job()
    args = arguments(folder, use_cpu=True)
    models = {kind: architecture(kind, job.tokenizer) for kind in ("llama", "lfm2")}
    wanted = job.evaluate(models["llama"])
    for model in models.values():
        for part in (*model.model.layers, model):
            fully_shard(part)
    assert args.world_size == 2 and job.evaluate(models["llama"]) == pytest.approx(wanted)
    with pytest.raises(ValueError, match="lets packed rows see each other"):
        job.evaluate(models["lfm2"])
    # The check leaves nothing behind that would keep the model from training.
    models["llama"](**job.collator(job.dataset["train"].to_list()[:2])).loss.backward()
    assert all(weights.grad is not None for weights in models["llama"].parameters())


def test_g5_a_sharded_model_is_checked_and_scored(tmp_path):
    succeeds(forked(sharded, tmp_path, ranks=2))


@pytest.mark.parametrize("size_of", ["get_tp_size", "get_cp_size"])
def test_g7_the_ranks_of_one_group_get_the_same_batches_and_seeds(size_of, tmp_path, monkeypatch):
    job = htc.prepare("dialogs", sample=True, streaming=True)
    trainer, seen = job.trainer(tiny_model("gpt2", job.tokenizer), arguments(tmp_path, max_steps=1)), []
    monkeypatch.setattr(JobTrainer, size_of, lambda _: 2)
    monkeypatch.setattr(transformers.TrainingArguments, "world_size", 4)
    for rank in range(4):
        monkeypatch.setattr(transformers.TrainingArguments, "process_index", rank)
        trainer.callback_handler.on_step_begin(trainer.args, trainer.state, trainer.control)
        seen.append((torch.initial_seed(), next(iter(trainer.get_train_dataloader()))["input_ids"].tolist()))
    assert seen[0] == seen[1] and seen[2] == seen[3]
    assert seen[0][0] != seen[2][0] and seen[0][1] != seen[2][1] and len(seen[0][1]) == 8


def stock_trainer_on_a_packed_stream(folder):
    job = packed_job(streaming=True)
    settings = {"use_cpu": True, "per_device_train_batch_size": 2, "accelerator_config": {"dispatch_batches": False}}
    model, args = tiny_model("llama", job.tokenizer), arguments(folder, max_steps=3, **settings)
    assert transformers.Trainer(model, args, job.collator, job.dataset["train"]).train().global_step == 3


def test_g8_the_setting_in_the_manual_lets_a_stock_trainer_take_a_packed_stream(tmp_path):
    assert 'accelerator_config={"dispatch_batches": False}' in (ROOT / "docs/scale.md").read_text()
    succeeds(forked(stock_trainer_on_a_packed_stream, tmp_path, ranks=2))


@pytest.fixture
def run(write, tmp_path):
    """The words of a short run on a file of 5,000 lines, which is in `tmp_path`."""
    file = write("a.txt", "".join(f"the market {'rose' if row % 3 else 'fell'}\n" for row in range(5000)))
    return ["train", "ptb", "--data-files", file, "--out", tmp_path / "out", "--max-length", 8, "--save-every", 2]


def test_g10_and_g11_a_run_goes_on_from_its_last_whole_checkpoint_and_is_never_overwritten(run, tmp_path):
    out, file = tmp_path / "out", tmp_path / "a.txt"
    run += ["--steps", 4]
    cli(*run, "--batch-size", 4)
    expected = load_file(out / "model.safetensors")
    state = out / "checkpoint-4/trainer_state.json"
    state.write_bytes(state.read_bytes()[:100])
    # With the same rows per step, two ranks finish what one began. Before 5.18, Trainer cannot resume on two CPU ranks.
    ranks = 2 if Version(transformers.__version__) >= Version("5.18") else None
    assert cli(*run, "--batch-size", 4 // (ranks or 1), "--resume", ranks=ranks).count("Saved the model") == 1
    assert (out / "checkpoint-4/rng_state_1.pth").exists() == (ranks == 2)  # only a second rank writes this file
    torch.testing.assert_close(load_file(out / "model.safetensors"), expected, atol=1e-4, rtol=0)
    run += ["--batch-size", 4]
    with FileLock(out / ".hf_textcorpora-staging-lock"):
        assert "Another run is training" in cli(*run, "--resume", fails=True)
    file.write_text(file.read_text()[:-5] + "fell\n")
    assert "had other data" in cli(*run, "--resume", fails=True)
    for checkpoint in out.glob("checkpoint-*"):
        shutil.rmtree(checkpoint)
    assert "holds a finished model" in cli(*run, fails=True)


def test_g10_job_trainer_passes_over_a_checkpoint_that_was_cut_short(tmp_path):
    job = htc.prepare("ptb", sample=True, max_length=16)
    args = arguments(tmp_path, max_steps=3, save_strategy="steps", save_steps=1)
    job.trainer(model := tiny_model("gpt2", job.tokenizer), args).train()
    for name in ("checkpoint-3/model.safetensors", "checkpoint-2/rng_state.pth"):
        Path(tmp_path, name).write_bytes(Path(tmp_path, name).read_bytes()[:-9])
    job.trainer(again := tiny_model("gpt2", job.tokenizer), args).train(resume_from_checkpoint=True)
    torch.testing.assert_close(again.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_a_fine_tune_with_lora_leaves_a_model_that_loads_without_peft(write, tmp_path):
    base, out = tmp_path / "base", tmp_path / "out"
    architecture("llama", letters(), max_position_embeddings=40).save_pretrained(base)
    letters().save_pretrained(base)
    file = write("a.tsv", "".join(f"{'a' * row}\tthe tide\n" for row in range(1, 21)))
    cli("prepare", "dialogs", "--data-files", file, "--model", base, "--pack", "--out", tmp_path / "rows")
    job = htc.Job.load(tmp_path / "rows")
    assert job.setup.max_length == 40 and job.tokenizer.get_vocab() == letters().get_vocab()
    flags = [
        "--lora",
        "--gradient-checkpointing",
        "--gradient-accumulation",
        2,
        "--batch-size",
        2,
        "--precision",
        "bf16",
    ]
    cli("train", tmp_path / "rows", "--model", base, "--out", out, "--learning-rate", 0.01, *flags)
    [state] = out.glob("checkpoint-*/trainer_state.json")
    assert json.loads(state.read_bytes())["epoch"] == 3 and (out / "adapter/adapter_model.safetensors").exists()
    losses = [job.evaluate(transformers.AutoModelForCausalLM.from_pretrained(folder))["loss"] for folder in (base, out)]
    assert losses[1] == pytest.approx(json.loads((out / "results.json").read_bytes())["metrics"]["loss"], rel=0.01)
    assert losses[1] < losses[0] - 0.05


def test_a_model_sets_the_task_and_the_length(tmp_path):
    architecture("bert", letters(), max_position_embeddings=300).save_pretrained(tmp_path)
    letters().save_pretrained(tmp_path)
    job = htc.prepare("ptb", sample=True, model=tmp_path)
    assert (job.task, job.setup.max_length, len(job.tokenizer)) == ("masked_lm", 300, 32)
