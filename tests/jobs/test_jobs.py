"""`prepare`, `Job.evaluate` and `Job.trainer`."""

import math
import random

import pytest
import torch
import transformers
from support import BERT, GPT2, NAMES, OWN_NAMES, ROBERTA, T5, arguments, column, jsonl, load, tiny_model, tokenizer

import hf_textcorpora as htc

MODELS = {"causal_lm": "gpt2", "masked_lm": "bert", "translation": "bart", "span_corruption": "t5"}


def uniform(job):
    model = tiny_model(MODELS[job.task], job.tokenizer)
    torch.nn.init.zeros_(model.get_output_embeddings().weight)
    return model


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("name", "task"),
    [(name, None) for name in NAMES + OWN_NAMES]
    + [("ptb", "masked_lm"), ("novels", "span_corruption"), ("arabic", "causal_lm")]
    + [("en_fr", "causal_lm"), ("dialogs", "translation")],
)
def test_every_config_and_task_trains(name, task, streaming, tmp_path):
    job = htc.prepare(name, task=task, sample=True, max_length=32, streaming=streaming)
    model = tiny_model(MODELS[job.task], job.tokenizer)
    before = job.evaluate(model)
    trainer = job.trainer(model, arguments(tmp_path, max_steps=10, learning_rate=0.02))
    assert isinstance(trainer, transformers.Trainer)
    trainer.train()
    after = job.evaluate(model)
    assert after["loss"] < before["loss"]
    assert trainer.evaluate()["eval_loss"] == pytest.approx(after["loss"], rel=1e-5)
    assert ("bits_per_character" in after) == (job.task in ("causal_lm", "translation"))


@pytest.mark.real
def test_a_uniform_model_scores_10000_on_penn_treebank():
    job = htc.prepare("ptb")
    metrics = job.evaluate(uniform(job), "test")
    assert (round(metrics["perplexity"]), metrics["tokens"]) == (10_000, 82_429)


@pytest.mark.parametrize(("name", "size"), [("ptb_char", 50), ("novels", 6067)])
def test_bits_per_character_of_a_uniform_character_model(name, size):
    job = htc.prepare(name, sample=True, max_length=17)
    metrics = job.evaluate(uniform(job))
    lines = load(name, sample=True)["validation"]["text"]
    assert metrics["tokens"] == sum(len(line) + (name == "ptb_char") for line in lines) - 1
    assert metrics["bits_per_character"] == pytest.approx(math.log2(size), rel=1e-5)


def test_every_response_token_is_scored_once_whatever_the_batch_size_packing_or_length():
    responses = load("dialogs", sample=True)["validation"]["response"][:]
    tokens = sum(len(ids) + 1 for ids in tokenizer("dialogs")(responses)["input_ids"])
    model = tiny_model("llama", tokenizer("dialogs"), initializer_range=0.5)
    expected = htc.prepare("dialogs", sample=True).evaluate(model, batch_size=1)
    assert expected["tokens"] == tokens
    bits = expected["loss"] * tokens / math.log(2) / sum(len(text) + 1 for text in responses)
    assert expected["bits_per_character"] == pytest.approx(bits)
    for settings in ({}, {"pack": True}, {"streaming": True}):
        assert htc.prepare("dialogs", sample=True, **settings).evaluate(model) == pytest.approx(expected, rel=1e-4)
    short = htc.prepare("dialogs", sample=True, max_length=6, pack=True)
    assert max(map(len, column(short.dataset["validation"]))) == 6
    assert short.evaluate(model)["tokens"] == tokens


@pytest.mark.parametrize("name", ["dialogs", "arabic", "en_fr"])
def test_c6_and_r1_evaluation_gives_one_value(name, tmp_path):
    job = htc.prepare(name, sample=True)
    model = tiny_model(MODELS[job.task], job.tokenizer, initializer_range=0.5)
    trainers = [job.trainer(model, arguments(tmp_path, per_device_eval_batch_size=size)) for size in (1, 2, 8)]
    losses = [trainer.evaluate()["eval_loss"] for trainer in [*trainers, trainers[0], trainers[0]]]
    assert losses == pytest.approx([job.evaluate(model)["loss"]] * 5, rel=1e-5)
    assert trainers[0].predict(job.dataset["validation"]).metrics["test_loss"] == pytest.approx(losses[0], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "kind"), [("arabic", "bert"), ("en_fr", "t5"), ("en_fr", "bart"), ("dialogs", "gpt2")]
)
def test_r2_accumulating_equals_one_large_batch(name, kind, tmp_path):
    job, results = htc.prepare(name, sample=True), []
    for size, steps in [(16, 1), (4, 4)]:
        model = tiny_model(kind, job.tokenizer)
        settings = {"per_device_train_batch_size": size, "gradient_accumulation_steps": steps, "max_grad_norm": 0}
        args = arguments(tmp_path, max_steps=1, optim="sgd", learning_rate=1.0, **settings)
        results.append((job.trainer(model, args).train().training_loss, model.state_dict()))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("streaming", "settings"),
    [
        (False, {}),
        (False, {"gradient_accumulation_steps": 2, "per_device_train_batch_size": 4, "eval_strategy": "epoch"}),
        (False, {"dataloader_num_workers": 2, "dataloader_persistent_workers": True}),
        (True, {"gradient_accumulation_steps": 2, "restore_callback_states_from_checkpoint": True}),
    ],
)
def test_r4_a_resumed_run_equals_an_uninterrupted_one(streaming, settings, tmp_path):
    def weights(checkpoint):
        job = htc.prepare("arabic", sample=True, streaming=streaming)
        model = tiny_model("bert", job.tokenizer, hidden_dropout_prob=0.2)
        args = arguments(tmp_path, max_steps=10, save_strategy="steps", save_steps=2, learning_rate=0.01, **settings)
        job.trainer(model, args).train(checkpoint and str(tmp_path / f"checkpoint-{checkpoint}"))
        return model.state_dict()

    expected = weights(None)
    for checkpoint in (2, 4, 6):
        torch.testing.assert_close(weights(checkpoint), expected, atol=0, rtol=0)


def test_training_masks_are_fresh_and_batches_have_little_padding(write, tmp_path):
    draw = random.Random(0)
    lines = ["".join(draw.choices("ابتثجحخ", k=draw.choice([20, 200]))) for _ in range(256)]
    job, seen = htc.prepare("arabic", data_files=write("a.txt", "\n".join(lines)), validation=0), []
    model = tiny_model("bert", job.tokenizer)
    model.register_forward_pre_hook(lambda _, __, batch: seen.append(batch), with_kwargs=True)
    job.trainer(model, arguments(tmp_path, num_train_epochs=2)).train()
    assert (
        sum(batch["attention_mask"].sum() for batch in seen) / sum(batch["input_ids"].numel() for batch in seen) > 0.95
    )
    shown = {tuple(ids[ids > 0].tolist()) for batch in seen for ids in batch["input_ids"]}
    assert len(shown) == 512


def test_label_smoothing_gets_decoder_inputs(tmp_path):
    job = htc.prepare("en_fr", sample=True)
    model = tiny_model("t5", job.tokenizer)
    trainer = job.trainer(model, arguments(tmp_path, max_steps=1, label_smoothing_factor=0.1))
    batch = next(iter(trainer.get_train_dataloader()))
    assert set(batch["decoder_input_ids"][:, 0].tolist()) == {job.tokenizer.bos_token_id}
    assert job.tokenizer.bos_token_id not in batch["labels"]
    assert math.isfinite(trainer.train().training_loss)


@pytest.mark.parametrize(
    ("name", "settings", "kind", "changes", "message"),
    [
        ("ptb", {}, "gpt2", {"vocab_size": 100}, "vocabulary has 100 ids and the tokenizer's has 10,000"),
        ("ptb", {}, "gpt2", {"n_positions": 64}, "64 positions.*max_length=64"),
        ("arabic", {}, "roberta", {"max_position_embeddings": 20}, "19 positions"),
        ("ptb", {}, "bert", {}, "task is causal_lm.*AutoModelForCausalLM"),
        ("arabic", {}, "gpt2", {}, "task is masked_lm"),
        ("arabic", {}, "bart", {}, "task is masked_lm"),
        ("en_fr", {}, "llama", {}, "task is translation"),
        ("dialogs", {"pack": True}, "bloom", {}, "lets packed rows see each other"),
    ],
)
def test_a_model_that_does_not_fit(name, settings, kind, changes, message, tmp_path):
    job = htc.prepare(name, sample=True, **settings)
    with pytest.raises(ValueError, match=message):
        job.trainer(tiny_model(kind, job.tokenizer, **changes), arguments(tmp_path))


def test_the_position_offset_follows_the_tokenizer_and_then_the_model(tmp_path):
    job = htc.prepare("ptb", sample=True, tokenizer=tokenizer(ROBERTA), task="masked_lm")
    assert job.trainer(tiny_model("bert", job.tokenizer), arguments(tmp_path)).data_collator.position_offset == 0
    assert job.collator.position_offset == 2
    job = htc.prepare("arabic", sample=True)
    assert job.trainer(tiny_model("roberta", job.tokenizer), arguments(tmp_path)).data_collator.position_offset == 1


@pytest.mark.parametrize(
    ("name", "model", "auto", "settings"),
    [("dialogs", "distilbert/distilgpt2", "CausalLM", {"pack": True}), ("en_fr", T5, "Seq2SeqLM", {})],
)
def test_a_pretrained_model_is_fine_tuned(name, model, auto, settings, tmp_path):
    job = htc.prepare(name, sample=True, tokenizer=model, max_length=48, **settings)
    model = getattr(transformers, f"AutoModelFor{auto}").from_pretrained(model)
    before = job.evaluate(model)["loss"]
    job.trainer(model, arguments(tmp_path, max_steps=4, per_device_train_batch_size=4, learning_rate=1e-4)).train()
    assert job.evaluate(model)["loss"] < before
    with pytest.raises(ValueError, match="pass its own tokenizer"):
        htc.prepare(name, sample=True).evaluate(model)


def test_lines_end_in_an_end_token_with_any_tokenizer():
    assert htc.prepare("ptb", sample=True, tokenizer=GPT2).dataset["train"][0]["input_ids"].count(50256) > 3
    assert htc.prepare("en_fr", sample=True, tokenizer="dialogs").dataset["train"][0]["labels"][-1] == 2
    assert (
        htc.prepare("arabic", sample=True, tokenizer=tokenizer(BERT)).dataset["train"][0]["input_ids"].count(102) == 1
    )


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("name", ["ptb", "ptb_char", "novels"])
def test_own_files_never_become_unknown_tokens_unnoticed(name, streaming, write):
    path = write("a.txt", "".join(f"the Привет {number}\n" for number in range(200)))
    for _ in range(2):
        with pytest.raises(ValueError, match='tokenizer="train"'):
            htc.prepare(name, data_files=path, streaming=streaming)
    job = htc.prepare(name, data_files=path, tokenizer="train", streaming=streaming)
    assert "Привет" in job.tokenizer.decode(column(job.dataset["train"])[0])
    assert column(job.dataset["validation"])


def test_validation_is_held_out_by_a_stable_hash(write, small_blocks):
    def held(lines, **settings):
        path = write("a.tsv", "".join(f"s{line}\tt{number}\n" for number, line in enumerate(lines)))
        job = htc.prepare("en_fr", data_files=path, validation=0.2, **settings)
        train, validation = ({row["translation"]["en"] for row in rows} for rows in job.texts.values())
        assert not train & validation and len(train | validation) == len(set(lines))
        return validation

    expected = held([*range(300)] * 2)
    assert 40 < len(expected) < 80
    assert held(range(299, -1, -1), streaming=True) == expected
    assert len(held([1, 2])) == 1


def test_a_held_out_conversation_stays_whole(write, small_blocks):
    chats = [{"messages": [f"{chat} {turn}" for turn in range(5)], "label": 1} for chat in range(100)]
    job = htc.prepare("dialogs", data_files=write("a.jsonl", jsonl(*chats)), validation=0.3)
    train, validation = ({post.split()[0] for post in rows["post"]} for rows in job.texts.values())
    assert validation and not train & validation
    assert job.dataset["train"].column_names == ["input_ids", "labels"]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ptb", {"task": "translation"}, "task for ptb must be one of"),
        ("arabic", {"pack": True}, "pack=True needs"),
        ("ptb", {"split": "train"}, "split= is not accepted"),
        ("ptb", {"validation": 2}, "validation must lie"),
    ],
)
def test_bad_arguments(name, settings, message):
    with pytest.raises(ValueError, match=message):
        htc.prepare(name, sample=True, **settings)
