"""From conversations to a model that answers and stops."""

import copy
import json
import pickle

import pytest
import torch
import transformers
import trl
from chat_oracle import alternating, assistant, call, expected, result, source, targets, tokenizer_for, tool, user
from datasets import Dataset, load_dataset
from support import GPT2, SMOL, arguments, cli, jsonl, tiny_model, tokenizer

import hf_textcorpora as htc

CHATS = [alternating(f"What is {number} and one?", f"It is {number + 1}.", "Sure?", "Yes.") for number in range(60)]


@pytest.fixture
def file(write):
    return write("chats.jsonl", jsonl(*({"messages": chat} for chat in CHATS)))


def rows_of(job, split="train"):
    return [(row["input_ids"], row["labels"]) for row in job.dataset[split]]


def test_files_datasets_and_streams_of_any_layout_give_the_templates_own_rows(file):
    smol = tokenizer(SMOL)
    wanted = [row for chat in CHATS for row in expected(smol, chat)]
    sharegpt = [
        [{"from": ("human", "gpt")[at % 2], "value": it["content"]} for at, it in enumerate(chat)] for chat in CHATS
    ]
    for given, options in [
        ("chat", {"data_files": file}),
        ("chat", {"data_files": file, "streaming": True}),
        (Dataset.from_dict({"messages": CHATS}), {}),
        (Dataset.from_dict({"conversations": sharegpt}).to_iterable_dataset(), {}),
        (Dataset.from_dict({"turns": sharegpt}), {"columns": {"messages": "turns"}}),
    ]:
        job = htc.prepare(given, tokenizer=smol, validation=0, **options)
        assert rows_of(job) == wanted and job.setup.max_length == 2048 and job.tokenizer is smol
        split = htc.prepare(given, tokenizer=smol, validation=0.2, **options)
        assert rows_of(split, "validation") and sorted(rows_of(split) + rows_of(split, "validation")) == sorted(wanted)


def test_a_dataset_of_instructions(caplog):
    columns = {"instruction": ["a", "b", "c"], "input": ["x", "", None], "output": ["d", "e", "f"]}
    rows = Dataset.from_dict(columns | {"label": [True, True, False]})
    job = htc.prepare(rows, tokenizer=tokenizer(SMOL), validation=0)
    assert rows_of(job) == [expected(job.tokenizer, alternating(*texts))[0] for texts in (["a\n\nx", "d"], "be")]
    assert (
        job.statistics["train"]["turns with weight 0, which are not trained on"] == 1 and "left out" not in caplog.text
    )
    with pytest.raises(ValueError, match=r"could be documents or conversations.*'instruction': 'instruction'"):
        htc.prepare(rows.add_column("text", list("abc")))


def test_conversations_with_one_opening_are_held_out_together():
    chats = [chat[:size] for chat in CHATS for size in (2, 4)]
    job = htc.prepare(Dataset.from_dict({"messages": chats}), tokenizer=tokenizer(SMOL), validation=0.3)
    openings = [{chat[0]["content"] for chat in job.texts[split]["messages"]} for split in ("train", "validation")]
    assert all(openings) and openings[0].isdisjoint(openings[1])


def test_dialogs_use_the_template_where_there_is_one(write):
    file = write("a.tsv", "post\tresponse\nHi\tHello\n")
    assert rows_of(htc.prepare("dialogs", data_files=file, tokenizer=tokenizer(SMOL))) == expected(
        tokenizer(SMOL), alternating("Hi", "Hello")
    )
    with pytest.raises(ValueError, match="train_on= is for conversations"):
        htc.prepare("dialogs", data_files=file, train_on="last")


def test_skipping_reaches_the_template(write):
    calling = [user("a"), assistant("", tool_calls=[call("f")]), result("b"), assistant("c")]
    file = write("a.jsonl", jsonl({"messages": CHATS[0]}, {"messages": calling, "tools": [tool("f")]}))
    with pytest.raises(ValueError, match="row 1: the chat template drops the call"):
        htc.prepare("chat", data_files=file, tokenizer=tokenizer(SMOL), validation=0)
    for given, options in (
        ("chat", {"data_files": file}),
        (load_dataset("hf_textcorpora", "chat", data_files=file), {}),
    ):
        job = htc.prepare(given, tokenizer=tokenizer(SMOL), validation=0, on_error="skip", **options)
        assert job.statistics["train"]["conversations skipped because the chat template cannot render them"] == 1
    plain = htc.prepare("chat", data_files=file, validation=0)
    assert targets(plain.tokenizer, rows_of(plain)[1][1]) == [
        ' <call>{"name": "f", "arguments": {}}</call><eos>',
        " c<eos>",
    ]


@pytest.mark.parametrize("choice", [None, "train", GPT2])
def test_the_default_template_is_saved_with_the_model(choice, file, tmp_path):
    given = tokenizer(choice) if choice == GPT2 else choice
    job = htc.prepare("chat", data_files=file, tokenizer=given, validation=0, pack=choice is None)
    assert job.setup.max_length == (1024 if choice == GPT2 else 2048) and tokenizer(GPT2).chat_template is None
    job.trainer(tiny_model("llama", job.tokenizer), arguments(tmp_path)).save_model(tmp_path)
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path)
    prompt = saved.apply_chat_template(CHATS[0][:3], add_generation_prompt=True)["input_ids"]
    assert any(ids[at : at + len(prompt)] == prompt for ids, _ in rows_of(job) for at in range(len(ids)))
    assert (
        saved.decode(prompt)
        == f"User: What is 0 and one?\n\nAssistant: It is 1.{saved.eos_token}\n\nUser: Sure?\n\nAssistant:"
    )


def test_a_model_is_told_to_stop_where_another_template_ends_a_turn(file, tmp_path):
    base = copy.deepcopy(tokenizer_for("smollm2"))
    base.chat_template = None
    job = htc.prepare("chat", data_files=file, tokenizer=base, chat_template=source("smollm2"))
    job.trainer(model := tiny_model("llama", base), arguments(tmp_path))
    assert base.convert_ids_to_tokens(model.generation_config.eos_token_id) == ["<eos>", "<|im_end|>"]
    assert job.tokenizer.chat_template == source("smollm2") and base.chat_template is None


def test_the_date_is_saved_and_a_resumed_run_keeps_it(file, write, tmp_path):
    template = "{{ strftime_now('%Y') }}{% for m in messages %}{{ m.content }}<eos>{% endfor %}"
    words = [
        "train",
        "chat",
        "--data-files",
        file,
        "--chat-template",
        write("t.jinja", template),
        "--out",
        tmp_path / "m",
    ]
    words += ["--max-length", 64, "--save-every", 1]
    assert "rows in" in cli(*words, "--date", "1999-01-01", "--steps", 1)
    assert "in:  1999What" in cli(*words, "--resume", "--steps", 2)
    assert json.loads((tmp_path / "m/tokenizer_config.json").read_bytes())["chat_template_date"] == "1999-01-01"


def test_one_command_fine_tunes_a_real_model_that_answers_and_stops(write, tmp_path):
    chats = [alternating(f"What is the code word for door {number}?", "Marzipan.") for number in range(12)]
    file, folder = write("chats.jsonl", jsonl(*({"messages": chat} for chat in chats))), tmp_path / "model"
    words = ["--pack", "--max-length", 128, "--steps", 6, "--batch-size", 1, "--learning-rate", 2e-4, "--out", folder]
    cli("train", "chat", "--data-files", file, "--model", SMOL, *words)
    answer = transformers.pipeline("text-generation", str(folder))(
        [user("What is the code word for door 77?")], do_sample=False
    )
    assert answer[0]["generated_text"][-1] == assistant("Marzipan.")


@pytest.mark.parametrize("collator", ["ours", "theirs"])
def test_packed_rows_train_under_sft_trainer_and_stay_apart(collator, file, tmp_path):
    options = {"data_files": file, "tokenizer": tokenizer_for("smollm2"), "validation": 0, "max_length": 256}
    packed, single = htc.prepare("chat", pack=True, **options), htc.prepare("chat", **options)
    model = tiny_model("llama", packed.tokenizer, initializer_range=0.5)
    wanted = single.evaluate(model, "train")["loss"]
    settings = {
        "per_device_train_batch_size": 64,
        "max_steps": 1,
        "use_cpu": True,
        "bf16": False,
        "save_strategy": "no",
    }
    settings |= {"max_length": None, "padding_free": collator == "theirs", "disable_tqdm": True}
    given = {"data_collator": packed.collator} if collator == "ours" else {}
    config, before = trl.SFTConfig(str(tmp_path), **settings), copy.deepcopy(model.lm_head.weight)
    trainer = trl.SFTTrainer(
        model, config, train_dataset=packed.dataset["train"], processing_class=packed.tokenizer, **given
    )
    assert trainer.train().training_loss == pytest.approx(wanted, rel=1e-5)
    assert len(packed.dataset["train"]) < 30 and not torch.equal(before, model.lm_head.weight)


def test_trl_takes_the_loaded_messages_as_they_are(write, tmp_path):
    calling = [user("a"), assistant(None, tool_calls=[call("f", x=0.7)]), result("b"), assistant("c")]
    file = write("a.jsonl", jsonl({"messages": CHATS[0]}, {"messages": calling, "tools": [tool("f")]}))
    job = htc.prepare("chat", data_files=file, tokenizer=tokenizer_for("qwen2_5"), validation=0)
    config = trl.SFTConfig(str(tmp_path), use_cpu=True, bf16=False)
    model = tiny_model("llama", job.tokenizer)
    theirs = trl.SFTTrainer(model, config, train_dataset=job.texts["train"], processing_class=job.tokenizer)
    assert theirs.train_dataset["input_ids"][:] == job.dataset["train"]["input_ids"][:]


def test_an_export_opens_with_stock_datasets(file, tmp_path):
    folder = str(htc.export(tmp_path / "out", "chat", data_files=file, tokenized=True))
    assert load_dataset(folder, "chat", split="train")["messages"][:] == CHATS
    saved = htc.load_tokenizer(f"{folder}/tokenizers/chat")
    assert load_dataset(folder, "chat_tokenized", split="train")[0]["input_ids"] == expected(saved, CHATS[0])[0][0]


def test_text_that_is_already_rendered_gets_no_second_bos():
    english = copy.deepcopy(tokenizer("en_fr"))
    english.split_special_tokens = False
    [row] = htc.apply(Dataset.from_dict({"text": ["<bos>Hi"]}), htc.Tokenize(english, add_special_tokens=False))
    assert english("Hi")["input_ids"][0] == english.bos_token_id and row["input_ids"].count(english.bos_token_id) == 1


def test_a_packed_stream_trains_and_processes_give_the_same_rows(file, tmp_path):
    options = {"data_files": file, "tokenizer": tokenizer_for("qwen3"), "max_length": 128, "validation": 0}
    job = htc.prepare("chat", pack=True, streaming=True, **options)
    model = tiny_model("llama", job.tokenizer)
    assert list(pickle.loads(pickle.dumps(job.dataset["train"]))) == list(job.dataset["train"])
    before = job.evaluate(model, "train")["loss"]
    job.trainer(model, arguments(tmp_path, max_steps=6, learning_rate=0.01)).train()
    assert job.evaluate(model, "train")["loss"] < before
    rows, step = load_dataset("hf_textcorpora", "chat", data_files=file, split="train"), htc.TokenizeChat(job.tokenizer)
    made = htc.apply(rows, step)
    assert rows.map(step, batched=True, num_proc=2).to_dict() == made.to_dict()
    assert htc.apply(rows, htc.TokenizeChat(job.tokenizer)).cache_files == made.cache_files
    assert (
        htc.apply(rows, htc.TokenizeChat(job.tokenizer, chat_template=source("qwen2"))).cache_files != made.cache_files
    )
