"""Translation and language models in their fields' metrics: M1 to M5, strides, and the `evaluate` command."""

import json
import math

import pytest
import sacrebleu
import torch
import transformers
from architectures import architecture
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from support import GPT2, T5, arguments, cli, column, letters, lists, tiny_model, tokenizer

import hf_textcorpora as htc
from hf_textcorpora.tasks.languages import translation_scores


def test_m1_t5_gets_its_prefix_and_the_bleu_of_a_plain_loop():
    job, model = (
        htc.prepare("en_fr", sample=True, tokenizer=T5),
        transformers.T5ForConditionalGeneration.from_pretrained(T5),
    )
    pairs, outputs = column(job.texts["validation"], "translation")[:6], []
    job.texts["validation"] = job.texts["validation"].select(range(6))
    for pair in pairs:
        inputs = job.tokenizer(f"translate English to French: {pair['en']}", return_tensors="pt")
        outputs.append(job.tokenizer.decode(model.generate(**inputs, max_new_tokens=99)[0], skip_special_tokens=True))
    metrics, references = job.evaluate(model, generate=True, batch_size=4), [[pair["fr"] for pair in pairs]]
    assert metrics["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, references).score) and metrics["bleu"] > 15
    assert metrics["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, references).score)
    assert "tok:13a" in metrics["bleu_signature"]
    for prefix in ("", "say: "):
        job = htc.prepare("en_fr", sample=True, tokenizer=T5, prefix=prefix)
        assert job.tokenizer.decode(job.dataset["validation"][0]["input_ids"]).startswith(prefix + pairs[0]["en"][:4])


def german(languages):
    rows = [dict(zip(languages, [f"ab {'c' * size}", f"ba {'a' * size}"], strict=True)) for size in range(1, 7)]
    return {split: Dataset.from_dict({"translation": rows}) for split in ("train", "validation")}


@pytest.fixture(params=["Nllb", "MBart50", "MBart"])
def multilingual(request, tmp_path):
    """The folder of a tokenizer of the real class with a few letters, and its codes for German and French."""
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", "a", "b", "c"]
    if request.param == "Nllb":
        transformers.NllbTokenizer({piece: at for at, piece in enumerate(pieces)}, []).save_pretrained(tmp_path)
        return tmp_path, ("deu_Latn", "fra_Latn")
    getattr(transformers, f"{request.param}Tokenizer")([(piece, -1.0) for piece in pieces]).save_pretrained(tmp_path)
    return tmp_path, ("de_DE", "fr_XX")


def test_m2_and_m3_multilingual_models_get_their_codes_and_the_stock_batch(multilingual, tmp_path):
    folder, codes = multilingual
    job = htc.prepare(german(codes), tokenizer=folder, languages=codes, max_length=16)
    stock = transformers.AutoTokenizer.from_pretrained(folder, src_lang=codes[0], tgt_lang=codes[1])
    rows = [dict(stock(pair[codes[0]], text_target=pair[codes[1]])) for pair in job.texts["train"]["translation"]]
    model = architecture("mbart", job.tokenizer, decoder_start_token_id=None, max_position_embeddings=16)
    collator = job.trainer(model, arguments(tmp_path / "run")).data_collator
    assert lists(collator(job.dataset["train"].to_list())) == lists(
        transformers.DataCollatorForSeq2Seq(stock, model)(rows)
    )
    assert stock.convert_tokens_to_ids(codes[1]) in (
        model.generation_config.forced_bos_token_id,
        model.generation_config.decoder_start_token_id,
    )
    assert job.evaluate(model, generate=True)["bleu"] >= 0
    with pytest.raises(ValueError, match=f"not among them.*{codes[0]}"):
        htc.prepare(german(["de", "fr"]), tokenizer=folder)
    renamed = htc.prepare(german(["de", "fr"]), tokenizer=folder, language_codes=codes)
    renamed.save(tmp_path / "saved")
    assert htc.Job.load(tmp_path / "saved").tokenizer.tgt_lang == codes[1]
    assert renamed.dataset["train"].to_list() == job.dataset["train"].to_list()


def test_m4_predict_with_generate_gives_ids_and_nothing_stops_at_20(tmp_path):
    job, seen = htc.prepare(german(["de", "fr"]), tokenizer=letters(), max_length=32), []
    model = architecture("bart", letters(), max_position_embeddings=40, forced_eos_token_id=None)
    model.final_logits_bias[0, 1] = 100
    args = transformers.Seq2SeqTrainingArguments(str(tmp_path), predict_with_generate=True, disable_tqdm=True)
    trainer = job.trainer(model, args, compute_metrics=lambda found: seen.append(found.predictions) or {})
    assert trainer.evaluate()["eval_loss"] == pytest.approx(job.evaluate(model)["loss"])
    assert seen[0].tolist() == [[letters().eos_token_id, *[1] * 39]] * 6
    wanted = sacrebleu.corpus_chrf(["a" * 39] * 6, [[pair["fr"] for pair in job.texts["train"]["translation"]]]).score
    assert job.evaluate(model, generate=True)["chrf"] == pytest.approx(wanted)
    with pytest.raises(ValueError, match="predict_with_generate needs an encoder-decoder"):
        htc.prepare(german(["de", "fr"]), tokenizer=letters(), task="causal_lm").trainer(
            tiny_model("gpt2", letters()), args
        )


def test_m5_other_languages_get_a_tokenizer_of_their_own(write):
    path = write("a.tsv", "".join(f"Schleusenwärter {row}\tlock keeper {row}\n" for row in range(50)))
    assert len(htc.prepare("en_fr", data_files=path, languages=("de", "en")).tokenizer.tokenize("Schleusenwärter")) == 1
    assert len(htc.prepare("en_fr", data_files=path, languages=("fr", "en")).tokenizer) == 16_000


@pytest.mark.parametrize(("language", "splitter"), [("zho_Hans", "zh"), ("zh-TW", "zh"), ("th", "char"), ("de", "13a")])
def test_bleu_splits_words_as_the_target_language_needs(language, splitter):
    scores = translation_scores(["潮水涨过了矮墙"], ["潮水涨过了高墙"], language)
    assert f"tok:{splitter}" in scores["bleu_signature"] and (scores["bleu"] > 50) == (splitter != "13a")


def test_pairs_with_an_absurd_length_ratio_are_dropped_from_train_alone():
    pairs = [
        ("Go.", "En route !"),
        ("The tide rose over the low wall at night.", "夜里潮水涨过了矮墙。"),
        ("No.", "non " * 20),
    ]
    rows = Dataset.from_dict({"translation": [{"a": a, "b": b} for a, b in pairs]})
    job = htc.prepare({"train": rows, "test": rows}, tokenizer="dialogs", max_length_ratio=2, validation=0)
    assert job.dataset.num_rows == {"train": 2, "test": 3}
    assert job.statistics["train"]["pairs dropped for a length ratio over 2"] == 1


def plain_strided_loop(model, ids, length, stride):
    nats = scored = 0
    done = 1
    for start in range(0, len(ids), stride):
        window = torch.tensor(ids[start : start + length])
        losses = torch.nn.functional.cross_entropy(model(window[None]).logits[0, :-1], window[1:], reduction="none")
        nats, scored = nats + losses[done - start - 1 :].sum().item(), scored + start + len(window) - done
        if (done := start + len(window)) == len(ids):
            return nats, scored


@given(st.lists(st.text("ab ", min_size=1, max_size=30), min_size=1, max_size=8), st.integers(2, 9), st.data())
def test_a_stride_scores_each_token_once_as_a_plain_loop_does(texts, length, data):
    stride, model = data.draw(st.integers(1, length)), tiny_model("gpt2", letters(), initializer_range=0.5)
    rows = Dataset.from_list([{"text": text} for text in texts]).to_iterable_dataset(len(texts)).map(lambda row: row)
    job = htc.prepare({"test": rows}, tokenizer=letters(), max_length=length)
    ids = [token for text in texts for token in (*letters()(text)["input_ids"], letters().eos_token_id)]
    nats, scored = plain_strided_loop(model.eval(), ids, length, min(stride, length - 1))
    metrics = job.evaluate(model, "test", stride=stride)
    assert metrics["tokens"] == scored == len(ids) - 1 and metrics["loss"] == pytest.approx(nats / scored, rel=1e-4)


@pytest.mark.parametrize("name", ["ptb", "novels", "dialogs", "chat"])
def test_a_stride_scores_the_same_targets_across_tables(name, small_blocks):
    job = htc.prepare(name, sample=True, max_length=64, pack=name == "dialogs")
    model = tiny_model("gpt2", job.tokenizer)
    plain, strided = job.evaluate(model), job.evaluate(model, stride=63)
    assert strided["tokens"] == plain["tokens"] == job.evaluate(model, stride=20)["tokens"]
    assert name in ("dialogs", "chat") or strided == pytest.approx(plain)


@pytest.mark.parametrize("name", ["ptb", "ptb_char"])
def test_word_perplexity_and_bits_per_byte_do_not_depend_on_the_tokens(name, write):
    job = htc.prepare(name, sample=True)
    metrics, lines = job.evaluate(tiny_model("gpt2", job.tokenizer)), job.texts["validation"]["text"][:]
    nats, words = (
        metrics["loss"] * metrics["tokens"],
        sum(len(line.replace("_", " ").split()) + 1 for line in lines) - 1,
    )
    assert math.log(metrics["word_perplexity"]) == pytest.approx(nats / words)
    assert name != "ptb" or metrics["word_perplexity"] == pytest.approx(metrics["perplexity"])
    job = htc.prepare("text", data_files={"test": write("a.txt", "été là")}, tokenizer=GPT2)
    metrics = job.evaluate(tiny_model("gpt2", tokenizer(GPT2)), "test")
    assert metrics["bits_per_byte"] == pytest.approx(metrics["loss"] * metrics["tokens"] / math.log(2) / 9)


def test_the_evaluate_command_scores_a_test_file_or_a_prepared_folder(write, tmp_path):
    model, words = (
        tiny_model("gpt2", letters(), n_positions=12),
        ["text", "--data-files", f"test={write('a.txt', 'the tide rose ' * 9)}"],
    )
    for part in (model, letters()):
        part.save_pretrained(folder := tmp_path / "model")
    job = htc.prepare("text", data_files={"test": str(tmp_path / "a.txt")}, model=folder)
    cli("prepare", *words, "--model", folder, "--out", tmp_path / "rows")
    for source in (words, [tmp_path / "rows"]):
        found = json.loads(cli("evaluate", *source, "--model", folder, "--stride", 3, "--json"))
        assert found == pytest.approx(job.evaluate(model, "test", stride=3))
    assert "On the test split:\n  loss: " in cli("evaluate", *words, "--model", folder)
    assert "is for the task translation" in cli("evaluate", *words, "--model", folder, "--generate", fails=True)
