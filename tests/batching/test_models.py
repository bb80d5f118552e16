"""The collators with real models, and in a stock `Trainer`."""

import copy
import math

import pytest
import torch
from datasets import Dataset
from support import ROBERTA, applied, arguments, as_rows, letters, load, tiny_model, tokenizer
from transformers import BertForSequenceClassification, Trainer, TrainingArguments
from trl import SFTConfig, SFTTrainer

import hf_textcorpora as htc


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_p2_packed_rows_give_the_logits_of_unpacked_ones(kind, attention, side):
    model, rows = (
        tiny_model(kind, letters(), attention=attention).eval(),
        [[1, 2, 3, 4, 5, 6], [5, 6, 7, 8], [9, 10, 11]],
    )
    packed = applied({"input_ids": rows}, htc.Pack(7, "best_fit"))
    logits = model(**htc.CausalLMCollator(letters(), padding_side=side)(packed)).logits
    found = torch.cat([logits[0, :6] if side == "right" else logits[0, 1:], logits[1]])
    torch.testing.assert_close(found, torch.cat([model(torch.tensor([row])).logits[0] for row in rows]))


@pytest.mark.parametrize("kind", ["gpt2", "bert", "roberta"])
def test_c3_left_padding_leaves_the_logits_unchanged(kind):
    model, offset = tiny_model(kind, letters()).eval(), (letters().pad_token_id + 1) * (kind == "roberta")
    make = htc.CausalLMCollator if kind == "gpt2" else htc.MaskedLMCollator
    batch = make(letters(), padding_side="left", position_offset=offset)(as_rows([[1, 2, 3, 4, 5], [6, 7]]))
    torch.testing.assert_close(model(**batch).logits[1, 3:], model(batch["input_ids"][1:, 3:]).logits[0])


def test_c4_a_first_token_does_not_dilute_the_loss(tmp_path):
    model = tiny_model("gpt2", letters(), vocab_size=60)
    torch.nn.init.zeros_(model.lm_head.weight)
    collator = htc.CausalLMCollator(letters())
    trainer = Trainer(model, arguments(tmp_path, max_steps=1), collator, as_rows([[1, 2, 3, 4]]))
    assert round(trainer.train().training_loss, 2) == round(math.log(60), 2) == 4.09


def setting(task, kind):
    of = copy.deepcopy(tokenizer("arabic"))
    of.add_tokens([f"<extra_id_{number}>" for number in range(9)], special_tokens=True)
    raw, model = load("arabic", sample=True, split="train"), tiny_model(kind, of)
    if task == "padding":
        model = BertForSequenceClassification(model.config)
    steps, collator = {
        "causal": ([htc.Tokenize(of)], htc.CausalLMCollator(of)),
        "packed": ([htc.Tokenize(of), htc.Pack(100, "best_fit")], htc.CausalLMCollator(of)),
        "masked": ([htc.Tokenize(of)], htc.MaskedLMCollator(of, whole_word=kind == "roberta")),
        "spans": ([htc.Tokenize(of)], htc.SpanCorruptionCollator(of)),
        "seq2seq": ([htc.TokenizePairs(of, "text", "text")], htc.Seq2SeqCollator(of)),
        "padding": ([htc.Tokenize(of), lambda batch: {"labels": [1] * len(batch["text"])}], htc.PaddingCollator(of)),
    }[task]
    return model, collator, htc.apply(raw, *steps)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "case",
    ["causal gpt2", "causal llama", "packed gpt2", "packed llama", "masked bert", "masked roberta", "padding bert"]
    + [f"{task} {kind}" for task in ("spans", "seq2seq") for kind in ("t5", "bart")],
)
def test_each_collator_trains_in_a_stock_trainer(case, workers, tmp_path):
    model, collator, data = setting(*case.split())
    args = arguments(
        tmp_path, num_train_epochs=5, learning_rate=0.02, dataloader_num_workers=workers, logging_strategy="epoch"
    )
    trainer = Trainer(model, args, collator, data)
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < losses[0] - 0.15


@pytest.mark.real
def test_penn_treebank_trains_with_default_arguments(tmp_path):
    ptb = tokenizer("ptb")
    data = htc.apply(load("ptb"), htc.Tokenize(ptb), htc.Pack(128))
    assert data.num_rows == {"train": 7263, "validation": 577, "test": 644}
    rows = data["train"].take(48)
    trainer = Trainer(tiny_model("gpt2", ptb), TrainingArguments(str(tmp_path)), htc.CausalLMCollator(ptb), rows, rows)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < before


@pytest.mark.parametrize("make", [htc.MaskedLMCollator, htc.PaddingCollator, "Pad"])
def test_roberta_needs_no_setting_for_left_padding(make):
    roberta = tokenizer(ROBERTA)
    model, rows = tiny_model("roberta", roberta).eval(), roberta(["a longer text of words", "short"])["input_ids"]
    if make == "Pad":
        batch = {
            name: torch.tensor(cells)
            for name, cells in applied({"input_ids": rows}, htc.Pad(roberta, 7, side="left")).items()
        }
    else:
        batch = make(roberta, padding_side="left")(as_rows(rows))
    torch.testing.assert_close(model(**batch).logits[1, -3:], model(batch["input_ids"][1:, -3:]).logits[0])


def packed_rows():
    rows = [[1, 2, 3, 4], [5, 6, 7], [8, 9, 10, 11, 12], [13, 14]]
    return rows, htc.apply(Dataset.from_dict({"input_ids": rows}), htc.Pack(7, "best_fit"))


@pytest.mark.parametrize("ours", [True, False], ids=["our collator", "its own"])
def test_packed_rows_stay_apart_under_sft_trainer(ours, tmp_path):
    (rows, data), model = packed_rows(), tiny_model("llama", letters(), initializer_range=0.5)
    args = SFTConfig(
        str(tmp_path), use_cpu=True, bf16=False, gradient_checkpointing=False, max_steps=1, save_strategy="no"
    )
    expected = model(**htc.CausalLMCollator(letters())(as_rows(rows))).loss.item()
    collator = htc.CausalLMCollator(letters()) if ours else None
    trainer = SFTTrainer(model, args, collator, data, processing_class=copy.deepcopy(letters()))
    assert trainer.train().training_loss == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "change", [lambda data: data, lambda data: data.shuffle(seed=0).map(dict).remove_columns("seq_lengths")]
)
def test_a_stock_trainer_cannot_strip_the_edges_of_packed_rows(change, tmp_path):
    data = change(packed_rows()[1])
    trainer = Trainer(tiny_model("bloom", letters()), arguments(tmp_path), htc.CausalLMCollator(letters()), data)
    with pytest.raises(ValueError, match="would see each other"):
        trainer.train()
