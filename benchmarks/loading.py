"""Loading a user's own files into an empty cache, and importing the package."""

import json
import shutil
import subprocess
import sys
import tempfile

from datasets import load_dataset
from harness import check_equal, clear, compare, heading, race, row, scratch, watched
from texts import documents, label, lines, spliced_lines, write_lines, write_pairs


def against_stock(work, name, builder, files, size, folder, **stock_options):
    def loader(*arguments, **options):
        return lambda cache: load_dataset(*arguments, data_files=files, split="train", cache_dir=cache, **options)

    seconds, (ours, theirs) = race(
        loader("hf_textcorpora", name), loader(builder, **stock_options), prepare=lambda: clear(folder / "cache")
    )
    check_equal(ours.data.table, theirs.data.table.cast(ours.data.schema), work)
    compare(work, seconds[0], "stock", seconds[1], 1, size)


def archives(texts, folder):
    (loose := folder / "loose").mkdir()
    for number, text in enumerate(texts):
        (loose / f"{number:05}.txt").write_text(text, encoding="utf-8")
    size, work = sum(path.stat().st_size for path in loose.iterdir()), f"{len(texts):,} documents"
    against_stock(work, "text", "text", str(loose / "*"), size, folder, sample_by="document")
    (packed, unpacked), results = race(
        *(
            lambda cache, files=files: load_dataset("hf_textcorpora", "text", data_files=files, cache_dir=cache)
            for files in (shutil.make_archive(folder / "packed", "gztar", loose), str(loose))
        ),
        prepare=lambda: tempfile.mkdtemp(dir=folder),
    )
    check_equal(*(result["train"]["text"][:] for result in results), "archive")
    row(f"time for {work} in a `.tar.gz`", f"{packed:.1f} s", f"loose {unpacked:.1f} s", packed / unpacked, 2, True)


def json_array(texts, folder):
    """Memory is measured, and no word is cached, so the text may repeat."""
    with (path := folder / "array.json").open("w", encoding="utf-8") as file:
        records = json.dumps([{"text": text} for text in texts])[1:-1]
        file.writelines(["[", records, *["," + records] * 9, "]"])
    code = "import sys, datasets, hf_textcorpora; path, cache = sys.argv[1:]; "
    code += "print(len(datasets.load_dataset('hf_textcorpora', 'text', data_files=path, cache_dir=cache)['train']))"
    seconds, peak, rows = watched([sys.executable, "-c", code, path, folder / "cache"])
    check_equal(int(rows), 10 * len(texts), "JSON array")
    work = f"memory for a JSON array of {path.stat().st_size / 1e9:.1f} GB on one line, in {seconds:.0f} s"
    row(work, f"{peak / 1e6:.0f} MB", "1 GB", peak / 1e9, 1, at_most=True)


def import_time():
    commands = ([sys.executable, "-c", f"import {module}"] for module in ("hf_textcorpora", "datasets"))
    (ours, theirs), _ = race(*(lambda _, command=command: subprocess.run(command, check=True) for command in commands))
    row("time to import", f"{ours:.2f} s", f"`import datasets` {theirs:.2f} s", ours / theirs, 1.15, at_most=True)


heading("Loading")
with scratch() as folder:
    for size in (100_000, 200_000_000):
        texts = spliced_lines(size) if size > 10**6 else lines("English", size)
        against_stock(f"lines, {label(size)}", "ptb", "text", write_lines(folder / "a.txt", texts), size, folder)
        against_stock(
            f"JSON Lines, {label(size)}", "dialogs", "json", write_pairs(folder / "a.jsonl", texts), size, folder
        )
        file = write_pairs(folder / "a.csv", texts)
        against_stock(f"CSV, {label(size)}", "dialogs", "csv", file, size, folder, keep_default_na=False)
    pages = documents(texts, 30)
    with (folder / "web.jsonl").open("w", encoding="utf-8") as file:
        for number, text in enumerate(pages):
            page = {"text": text, "url": f"page/{number}", "meta": {"score": number / 7, "tags": ["a", "b"]}}
            file.write(json.dumps(page, ensure_ascii=False) + "\n")
    against_stock("documents with metadata, 200 MB", "text", "json", str(folder / "web.jsonl"), size, folder)
    archives(pages[:5000], folder)
    json_array(pages, folder)
import_time()
