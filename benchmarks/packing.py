"""Packing, from a tokenized dataset on disk to its cache file."""

import pyarrow.compute as pc
from harness import check_equal, compare, heading, on_disk, row, scratch, timed
from texts import lines
from trl import pack_dataset

import hf_textcorpora as htc


def tokens_of(dataset):
    return pc.list_flatten(dataset.data.table["input_ids"])


def targets():
    heading("Packing")
    with scratch() as folder:
        text = on_disk({"text": lines("English", 20_000_000)}, folder)
        rows = htc.apply(text, htc.Tokenize(htc.load_tokenizer("dialogs"), append_eos=True))
        tokens = tokens_of(rows)

        def race(work):
            return timed(lambda _: work(), text_rows.cleanup_cache_files)

        text_rows = on_disk({"input_ids": rows.data.table["input_ids"]}, folder)
        ours, packed = race(lambda: htc.apply(text_rows, htc.Pack(512)))
        check_equal(tokens_of(packed), tokens, "concat")
        theirs, packed = race(lambda: pack_dataset(text_rows, 512, "wrapped"))
        check_equal(tokens_of(packed), tokens, "wrapped")
        compare("concat", ours, "TRL `wrapped`", theirs, 2, len(tokens), "M tokens/s")

        ours, packed = race(lambda: htc.apply(text_rows, htc.Pack(512, "best_fit")))
        theirs, other = race(lambda: pack_dataset(text_rows, 512, "bfd_split"))
        check_equal(tokens_of(packed).sort(), tokens_of(other).sort(), "best fit")
        compare("best fit", ours, "TRL `bfd_split`", theirs, 5, len(tokens), "M tokens/s")
        full = [len(tokens) / len(dataset) / 512 for dataset in (packed, other)]
        row("best fit, how full", f"{full[0]:.2%}", f"TRL `bfd_split` {full[1]:.2%}", full[0] / full[1], 1)


if __name__ == "__main__":
    targets()
