"""Conversations to ids and labels, against TRL's `SFTTrainer` with assistant-only loss."""

import json
import random
import tempfile
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import trl
from datasets import Dataset, load_dataset
from harness import check_equal, heading, on_disk, race, row, scratch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import hf_textcorpora as htc

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATES = Path(trl.__file__).parent / "chat_templates"
PARAMETERS = {"type": "object", "properties": {"query": {"type": "string", "description": "What to look for."}}}
TOOLS = [{"type": "function", "function": {"name": "search", "description": "Searches.", "parameters": PARAMETERS}}]


def tokenizer_with(template=None):
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    if template == "unigram":
        source, tokenizer = tokenizer.chat_template, AutoTokenizer.from_pretrained("google-t5/t5-small")
        tokenizer.chat_template = source
        tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "extra_special_tokens": ["<|im_start|>"]})
    elif template:
        tokenizer.chat_template = (TEMPLATES / f"{template}.jinja").read_text(encoding="utf-8")
    return tokenizer


def chit_chats():
    """Each to its last answer, since TRL would also tokenize a last question."""
    rows = load_dataset("hf_textcorpora", "chat", split="train")
    return [chat[: len(chat) // 2 * 2] for chat in rows["messages"] if len(chat) > 1]


def cut_up(chats, count, most=8):
    """Into conversations of one to `most` / 2 exchanges."""
    messages, draw = (message for chat in chats for message in chat), random.Random(0)
    return [list(islice(messages, 2 * draw.randint(1, most // 2))) for _ in range(count)]


def with_calls(chat):
    question, answer, *rest = chat
    call = {"type": "function", "function": {"name": "search", "arguments": {"query": question["content"][:40]}}}
    calling = {"role": "assistant", "content": "", "tool_calls": [call]}
    return [question, calling, {"role": "tool", "content": answer["content"]}, answer, *rest]


def by_trl(rows, tokenizer, folder, processes=None):
    config = LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    settings = {"assistant_only_loss": True, "max_length": None, "dataset_num_proc": processes}
    args = trl.SFTConfig(str(folder), use_cpu=True, bf16=False, **settings)
    return trl.SFTTrainer(LlamaForCausalLM(config), args, train_dataset=rows, processing_class=tokenizer).train_dataset


def ids_of(rows, name="input_ids"):
    return pc.list_flatten(rows.data.table[name]).cast(pa.int32())


def cold(rows, template):
    rows.cleanup_cache_files()
    return tokenizer_with(template)


def against_trl(work, columns, template, target, folder, ways=()):
    """TRL runs with one process and with two, and the faster counts."""
    rows = on_disk(columns, folder)
    ways = {"": lambda step, rows: ids_of(htc.apply(rows, step)), **dict(ways)}
    ours = [lambda it, run=run: run(htc.TokenizeChat(it), rows) for run in ways.values()]
    peers = [lambda it, count=count: ids_of(by_trl(rows, it, folder, count)) for count in (None, 2)]
    seconds, results = race(*ours, *peers, prepare=lambda: cold(rows, template))
    theirs, expected = min(seconds[-2:]), results[-1]
    for way, mine, ids in zip(ways, seconds, results, strict=False):
        if template == "qwen3":
            # TRL's twin of this template keeps one row for a chat, which is not what the model sees at inference.
            speeds = len(ids) / mine, len(expected) / theirs
            shown = [f"{speed / 1e3:,.0f} k tokens/s" for speed in speeds]
        else:
            check_equal(ids, expected, work)
            speeds = len(rows) / mine, len(rows) / theirs
            shown = [f"{speed:,.0f} chats/s" for speed in speeds]
        row(work + way, shown[0], f"TRL {shown[1]}", speeds[0] / speeds[1], 2 if way else target)


def from_file(chats, folder):
    path = folder / "chats.jsonl"
    path.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats), encoding="utf-8")

    def fresh():
        return {"data_files": str(path), "cache_dir": tempfile.mkdtemp(dir=folder)}, tokenizer_with()

    def by_us(given):
        return ids_of(
            htc.prepare("chat", tokenizer=given[1], max_length=1 << 16, validation=0, **given[0]).dataset["train"]
        )

    def by_them(given):
        return ids_of(by_trl(load_dataset("json", split="train", **given[0]), given[1], folder, 2))

    (ours, theirs), results = race(by_us, by_them, prepare=fresh)
    check_equal(*results, "from a file")
    speeds = [f"{len(chats) / seconds:,.0f} chats/s" for seconds in (ours, theirs)]
    row(f"{len(chats):,} plain chats, `prepare` from JSON Lines", speeds[0], f"TRL {speeds[1]}", theirs / ours, 2)


def growth(work, chat, template, **options):
    sizes = [Dataset.from_dict({"messages": [chat[:size]]}) for size in (len(chat) // 10, len(chat))]
    works = [lambda it, rows=rows: htc.apply(rows, htc.TokenizeChat(it, **options)) for rows in sizes]
    times, _ = race(*works, prepare=lambda: tokenizer_with(template), runs=1)
    row(
        f"{work}, time for {len(chat):,} messages",
        f"{times[1]:.2f} s",
        f"a tenth of them {times[0]:.2f} s",
        times[1] / times[0],
        11,
        True,
    )


def targets():
    heading("Chats")
    whole = chit_chats()
    short = cut_up(whole, 20_000)
    ways = {
        ", plain `map`": lambda step, rows: ids_of(rows.map(step, batched=True)),
        ", a stream": lambda step, rows: pa.chunked_array(
            pc.list_flatten(table["input_ids"]).combine_chunks()
            for table in htc.apply(rows.to_iterable_dataset(), step).with_format("arrow").iter(1000)
        ),
    }
    with scratch() as folder:
        against_trl("20,000 plain chats", {"messages": short}, None, 15, folder, ways)
        against_trl("200 plain chats", {"messages": short[:200]}, None, 1, folder)
        against_trl("whole chit-chat conversations", {"messages": whole}, None, 15, folder)
        against_trl("5,000 plain chats, a Unigram tokenizer", {"messages": short[:5000]}, "unigram", 15, folder)
        from_file(short, folder)
        calls = {"messages": [with_calls(chat) for chat in short[:2000]], "tools": [TOOLS] * 2000}
        against_trl("2,000 chats with tool calls, Qwen 2.5", calls, "qwen2_5", 1, folder)
        against_trl("5,000 plain chats, Qwen 3, which rewrites history", {"messages": short[:5000]}, "qwen3", 1, folder)
        long = [message for chat in short for message in chat]
        agent = [message for chat in short for message in with_calls(chat[:2])][:8_000]
        growth("one chat with tool calls", agent, "qwen2_5")
        growth("one plain chat, Qwen 3, in rows of 2,048", long[:4000], "qwen3", max_length=2048)


if __name__ == "__main__":
    targets()
