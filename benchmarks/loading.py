"""Loading a user's own files into an empty cache, and importing the package."""

import csv
import json
import shutil
import subprocess
import sys

from datasets import load_dataset
from harness import check_equal, clear, compare, heading, row, scratch, timed, watched
from texts import label, lines


def write_lines(path, texts):
    path.write_text("".join(f"{text.strip()}\n" for text in texts), encoding="utf-8")
    return str(path)


def write_pairs(path, texts):
    pairs = list(zip(texts[::2], texts[1::2], strict=False))
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([("post", "response"), *pairs])
        else:
            file.writelines(json.dumps({"post": a, "response": b}, ensure_ascii=False) + "\n" for a, b in pairs)
    return str(path)


def race(work, name, builder, files, size, target, folder, **stock_options):
    def load(*arguments, **options):
        seconds, dataset = timed(
            lambda cache: load_dataset(*arguments, data_files=files, split="train", cache_dir=cache, **options),
            lambda: clear(folder / arguments[0]),
        )
        return seconds, dataset.data.table

    ours, table = load("hf_textcorpora", name)
    theirs, other = load(builder, **stock_options)
    check_equal(table, other.cast(table.schema), work)
    compare(work, ours, "stock", theirs, target, size)


def archives(documents, folder):
    (loose := folder / "loose").mkdir()
    for number, text in enumerate(documents):
        (loose / f"{number:05}.txt").write_text(text, encoding="utf-8")
    size = sum(path.stat().st_size for path in loose.iterdir())
    race("20,000 documents", "text", "text", str(loose / "*"), size, 1, folder, sample_by="document")

    def load(files):
        seconds, dataset = timed(
            lambda cache: load_dataset("hf_textcorpora", "text", data_files=files, split="train", cache_dir=cache),
            lambda: clear(folder / "cache"),
        )
        check_equal(dataset["text"][:], documents, files)
        return seconds

    unpacked = load(str(loose))
    for kind in ("zip", "gztar"):
        packed = load(path := shutil.make_archive(folder / "packed", kind, loose))
        work = f"time for 20,000 documents in a `{path.partition('packed')[2]}`"
        row(work, f"{packed:.1f} s", f"loose {unpacked:.1f} s", packed / unpacked, 2, at_most=True)


def json_array(documents, folder):
    """Memory is measured, and no word is cached, so the text may repeat."""
    with (path := folder / "array.json").open("w", encoding="utf-8") as file:
        records = json.dumps([{"text": text} for text in documents])[1:-1]
        file.writelines(["[", records, *["," + records] * 9, "]"])
    code = "import sys, datasets, hf_textcorpora; path, cache = sys.argv[1:]; "
    code += "print(len(datasets.load_dataset('hf_textcorpora', 'text', data_files=path, cache_dir=cache)['train']))"
    seconds, peak, rows = watched([sys.executable, "-c", code, path, folder / "cache"])
    check_equal(int(rows), 10 * len(documents), "JSON array")
    work = f"memory for a JSON array of {path.stat().st_size / 1e9:.1f} GB on one line, in {seconds:.0f} s"
    row(work, f"{peak / 1e6:.0f} MB", "1 GB", peak / 1e9, 1, at_most=True)


def import_time():
    def seconds(module):
        return timed(lambda _: subprocess.run([sys.executable, "-c", f"import {module}"], check=True))[0]

    ours, theirs = seconds("hf_textcorpora"), seconds("datasets")
    row("time to import", f"{ours:.2f} s", f"`import datasets` {theirs:.2f} s", ours / theirs, 1.15, at_most=True)


def targets(sizes=(100_000, 200_000_000)):
    heading("Loading")
    with scratch() as folder:
        for size in sizes:
            texts, large = lines("English", size), size > 10**6
            race(f"lines, {label(size)}", "ptb", "text", write_lines(folder / "a.txt", texts), size, 1 + large, folder)
            race(
                f"JSON Lines, {label(size)}", "dialogs", "json", write_pairs(folder / "a.jsonl", texts), size, 1, folder
            )
            file = write_pairs(folder / "a.csv", texts)
            race(f"CSV, {label(size)}", "dialogs", "csv", file, size, 1, folder, keep_default_na=False)
        texts = lines("English", 2_000_000)
        (folder / "many").mkdir()
        for number in range(1000):
            write_pairs(folder / "many" / f"{number:04}.jsonl", texts[number::1000])
        race("1,000 files of 2 KB", "dialogs", "json", str(folder / "many" / "*"), 2_000_000, 1, folder)
        texts = lines("English", 200_000_000)
        documents = ["\n".join(texts[start : start + 30]) for start in range(0, len(texts), 30)]
        with (folder / "web.jsonl").open("w", encoding="utf-8") as file:
            for number, text in enumerate(documents):
                page = {"text": text, "url": f"page/{number}", "meta": {"score": number / 7, "tags": ["a", "b"]}}
                file.write(json.dumps(page, ensure_ascii=False) + "\n")
        race("documents with metadata, 200 MB", "text", "json", str(folder / "web.jsonl"), 200_000_000, 1, folder)
        archives(documents[:20_000], folder)
        json_array(documents, folder)
    import_time()


if __name__ == "__main__":
    targets()
