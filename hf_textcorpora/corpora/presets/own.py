"""The configs for the user's own files, which have a sample and no corpus."""

from collections.abc import Mapping
from typing import Any

from hf_textcorpora.corpora.presets.preset import SAMPLES, SPLITS, Preset, sample_file
from hf_textcorpora.corpora.shapes.documents import Documents
from hf_textcorpora.corpora.shapes.shape import Files
from hf_textcorpora.corpora.shapes.translations import Translations


class OwnText(Preset):
    name = "text"
    description = "Your own documents, for pretraining."
    shape_class = Documents

    def sample_files(self) -> Files:
        folders = {split: sorted((SAMPLES / "text" / split).iterdir()) for split in SPLITS}
        return {split: [sample_file(f"text/{split}/{path.name}") for path in paths] for split, paths in folders.items()}


class OwnTranslation(Preset):
    name = "translation"
    description = "Your own pairs, in any two languages."
    shape_class = Translations

    @classmethod
    def default_options(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"languages": ("de", "en")} if given.get("sample") else {}

    def sample_files(self) -> Files:
        return {split: [sample_file(f"de-en.{split}.tsv")] for split in SPLITS}
