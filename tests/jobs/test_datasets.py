"""`prepare` on a user's own datasets, with steps, and its statistics."""

import pytest
from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict
from support import BERT, GPT2, T5, arguments, column, jsonl, letters, load, tiny_model, tokenizer

import hf_textcorpora as htc

END = 30


def documents(count):
    return Dataset.from_dict({"text": [f"doc\n {'ab' * number}" for number in range(count)], "id": range(count)})


KINDS = {
    "dataset": lambda rows: rows,
    "splits": lambda rows: DatasetDict(train=rows),
    "stream": lambda rows: rows.to_iterable_dataset(),
    "untyped streams": lambda rows: IterableDatasetDict(
        train=IterableDataset.from_generator(lambda: iter(rows.to_list()))
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_documents_end_are_concatenated_and_are_held_out_whole(kind, tmp_path):
    job = htc.prepare(KINDS[kind](documents(60)), max_length=16, validation=0.2)
    found = {}
    for split, overlap in [("train", 0), ("validation", 1)]:
        first, *blocks = column(job.dataset[split])
        assert {len(block) for block in [first, *blocks[:-1]]} == {16}
        text = job.tokenizer.decode(first + [token for block in blocks for token in block[overlap:]])
        found[split] = text.split("<eos>")
        assert found[split].pop() == "" and found[split] == column(job.texts[split], "text")
    assert sorted(found["train"] + found["validation"]) == sorted(documents(60)["text"])
    model = tiny_model("gpt2", job.tokenizer)
    before = job.evaluate(model)["loss"]
    job.trainer(model, arguments(tmp_path, max_steps=5, learning_rate=0.02)).train()
    assert job.evaluate(model)["loss"] < before


def test_the_default_length_follows_a_pretrained_tokenizer():
    rows = Dataset.from_dict({"text": ["a " * 3000]})
    lengths = [
        len(htc.prepare(rows, tokenizer=name, validation=0).dataset["train"][0]["input_ids"])
        for name in (GPT2, T5, "dialogs")
    ]
    assert lengths == [1024, 512, 256]


@pytest.mark.parametrize(
    ("rows", "options", "task", "labels"),
    [
        ({"post": ["a"], "response": ["b"], "label": [1]}, {}, "causal_lm", [-100, -100, 2, END]),
        (
            {"q": ["a"], "text": ["b"]},
            {"columns": {"post": "q", "response": "text"}},
            "causal_lm",
            [-100, -100, 2, END],
        ),
        ({"translation": [{"de": "a", "en": "b"}]}, {}, "translation", [2, END]),
        ({"translation": [{"de": "a", "en": "b", "fr": "c"}]}, {"languages": ("en", "de")}, "translation", [1, END]),
        ({"de": ["a"], "en": ["b"]}, {"languages": ("en", "de")}, "translation", [1, END]),
        ({"x": ["a"], "y": [{"z": "b"}]}, {"columns": {"en": "y.z", "de": "x"}}, "translation", [1, END]),
    ],
)
def test_the_columns_tell_the_shape(rows, options, task, labels):
    job = htc.prepare(Dataset.from_dict(rows), tokenizer=letters(), validation=0, **options)
    assert (job.task, job.dataset["train"].column_names, job.dataset["train"][0]["labels"]) == (
        task,
        ["input_ids", "labels"],
        labels,
    )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ({"content": ["a"]}, {}, r"has the columns \['content'\].*columns="),
        (
            {"text": ["a"], "post": ["b"], "response": ["c"]},
            {},
            "documents or dialogs. Pass columns={'text': 'text'} or",
        ),
        ({"translation": [{"de": "a", "en": "b", "fr": "c"}]}, {}, "languages="),
        ({"text": ["a", None]}, {}, "'text' is null in row 1"),
        ({"text": ["a"]}, {"sample": True}, "sample= is not an option"),
        ({"text": ["a"]}, {"probability": 0.3}, "causal_lm has no option 'probability'"),
        ({"text": ["a"]}, {"max_length": 10**30}, "max_length must be at most"),
        ({"text": ["a"]}, {"steps": [htc.Filter(lambda batch: [False])]}, "No row of train is left: 1 rows dropped by"),
    ],
)
def test_rows_that_cannot_be_prepared(rows, options, message):
    with pytest.raises(ValueError, match=message):
        htc.prepare(Dataset.from_dict(rows), tokenizer=letters(), **options)


def test_options_of_the_task_pass_through(tmp_path):
    job = htc.prepare("arabic", sample=True, probability=1.0)
    assert job.statistics["train"]["targets"] == job.statistics["train"]["tokens"] - 2 * 28
    job = htc.prepare("en_fr", sample=True, tokenizer="en_word", target_tokenizer="fr_word", prefix="Go ")
    row = job.dataset["train"][0]
    assert row == {
        "input_ids": tokenizer("en_word")("Go Close the gate.")["input_ids"],
        "labels": tokenizer("fr_word")("Ferme le portail.")["input_ids"],
    }
    with pytest.raises(ValueError, match="vocabulary has 500 ids"):
        job.evaluate(tiny_model("bart", job.tokenizer, vocab_size=500))
    job.trainer(tiny_model("bart", tokenizer("fr_word")), arguments(tmp_path, max_steps=1)).train()


@pytest.mark.parametrize("streaming", [False, True])
def test_statistics_return_every_count_also_from_the_cache(streaming, write):
    records = [("a", "b"), ("", "skipped"), ("a", "dropped"), ("c", "defgh")]
    files = {"train": write("a.jsonl", jsonl(*({"post": a, "response": b} for a, b in records)))}

    def wanted(batch):
        return [text != "dropped" for text in batch["response"]]

    for _ in range(2):
        settings = {"tokenizer": letters(), "max_length": 6, "validation": 0, "streaming": streaming, "cache_key": "1"}
        assert htc.prepare("dialogs", data_files=files, steps=[htc.Filter(wanted)], **settings).statistics == {
            "train": {
                "rows_in": 3,
                "rows_out": 3,
                "tokens": 13,
                "targets": 8,
                "fill": 13 / 18,
                "records with an empty post or response skipped": 1,
                "rows dropped by Filter(wanted)": 1,
                "rows of response split to fit max_length=6": 1,
            }
        }


def test_steps_run_before_the_hold_out_and_rows_in_add_up():
    job = htc.prepare(
        documents(100), steps=[lambda batch: {"text": [text[:8] for text in batch["text"]]}], validation=0.2
    )
    assert set(job.texts["train"]["text"]).isdisjoint(job.texts["validation"]["text"])
    assert sum(split["rows_in"] for split in job.statistics.values()) == 100


@pytest.mark.parametrize("kind", ["dataset", "stream"])
@pytest.mark.parametrize("share", [0.02, 0.5])
def test_validation_is_never_the_larger_side(kind, share, caplog):
    for big, small in ["ab", "ba", "cd", "dc"]:
        rows = Dataset.from_dict({"post": [big] * 900 + [small] * 100, "response": list(map(str, range(1000)))})
        job = htc.prepare(KINDS[kind](rows), tokenizer="dialogs", validation=share)
        assert len(list(job.texts["validation"])) in ([100] if kind == "dataset" else [0, 100])
    assert caplog.text.count(f"are held out instead of validation={share}") == 4


def test_a_long_response_goes_on_and_a_long_pair_is_not_trained_on():
    rows = Dataset.from_dict({"post": ["a", "b"], "response": ["cdefghijklmn", "o"]})
    settings = {"tokenizer": letters(), "max_length": 6}
    job = htc.prepare(DatasetDict(train=rows, validation=rows), **settings)
    assert [label for labels in job.dataset["train"]["labels"] for label in labels if label >= 0] == [
        *range(3, 15),
        END,
        15,
        END,
    ]
    job = htc.prepare(DatasetDict(train=rows, validation=rows), task="translation", **settings)
    assert [split["labels"] for split in job.dataset.values()] == [[[15, END]], [[3, 4, 5, 6, 7, 8], [15, END]]]
    assert job.statistics["train"]["rows dropped for being over max_length=6"] == 1


def test_a_causal_model_is_not_taught_to_end_a_line_that_goes_on():
    job = htc.prepare("arabic", sample=True, task="causal_lm", max_length=16)
    assert sum(ids.count(2) for ids in column(job.dataset["train"])) == 28 < len(job.dataset["train"])


@pytest.mark.parametrize("name", ["ptb", "novels"])
@pytest.mark.parametrize(("model", "task"), [(BERT, "masked_lm"), (T5, "span_corruption")])
def test_every_block_has_the_template_around_it(name, model, task):
    of = tokenizer(model)
    job, template = htc.prepare(name, sample=True, tokenizer=of, task=task, max_length=8), of("")["input_ids"]
    blocks = column(job.dataset["train"])
    assert all(block[: len(template) - 1] + block[-1:] == template and len(block) <= 8 for block in blocks)
    bodies = [block[len(template) - 1 : -1] for block in blocks]
    assert all(body[0] not in template and body[-1] not in template for body in bodies)
    texts = of(load(name, sample=True)["train"]["text"][:], add_special_tokens=False, verbose=False)["input_ids"]
    assert [token for body in bodies for token in body if token != template[-1]] == [
        token for ids in texts for token in ids
    ]


@pytest.mark.parametrize("names", [["a.txt", "b.txt"], ["one/book.txt", "two/book.txt"], ["shelf.jsonl"]], ids=str)
def test_an_end_token_stands_between_two_books(names, write):
    books = ["The well ran dry", "Prices rose"]
    texts = books if len(names) > 1 else [jsonl(*({"text": book} for book in books))]
    files = {"train": [write(name, text) for name, text in zip(names, texts, strict=True)]}
    for name, end in [(GPT2, "<|endoftext|>"), ("novels", "<eos>")]:
        job = htc.prepare("novels", data_files=files, tokenizer=tokenizer(name), validation=0)
        assert job.tokenizer.decode(job.dataset["train"][0]["input_ids"]) == end.join(books)
