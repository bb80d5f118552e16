"""A task and a preset that are defined here, and that no module of the package knows."""

import ast
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import transformers
from datasets import get_dataset_config_names
from support import ROOT, arguments, load, tiny_model

import hf_textcorpora as htc
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.presets import PRESETS, Preset, register_preset
from hf_textcorpora.corpora.shapes.lines import Lines
from hf_textcorpora.corpora.shapes.shape import SingleTexts
from hf_textcorpora.tasks import TASKS, Task


class MarkQuestions(htc.Step):
    def __init__(self, mark):
        self.mark = mark

    def transform(self, table):
        return table.append_column("labels", pc.ends_with(table["text"], self.mark).cast(pa.int64()))


@dataclass(frozen=True, kw_only=True)
class TellQuestions(Task):
    name = "questions"
    shapes = (SingleTexts,)
    mark: str = "?"

    def steps(self, *, training):
        return [MarkQuestions(self.mark), htc.Tokenize(self.tokenizer, max_length=self.max_length, overflow="truncate")]

    def collator(self):
        return htc.PaddingCollator(self.tokenizer)


@pytest.fixture
def riddles(write):
    load("ptb", sample=True)
    path = write(
        "riddles.txt",
        "".join(
            f"{'what ' * words}{'is ' * more}it{mark}\n" for words in range(5) for more in range(5) for mark in "!."
        ),
    )

    @register_preset
    class Riddles(Preset):
        name = "riddles"
        shape_class = Lines
        max_length = 16

        def sample_files(self):
            return {"train": [InputFile(path, "riddles.txt")]}

    yield Riddles
    del PRESETS["riddles"]


def test_a_toy_task_trains_on_a_toy_preset(riddles, tmp_path):
    assert "riddles" in get_dataset_config_names("hf_textcorpora")
    job = htc.prepare("riddles", sample=True, task=TellQuestions, mark="!", validation=0.25)
    assert job.task == "questions" and job.statistics["train"]["targets"] == len(job.texts["train"])
    model = transformers.BertForSequenceClassification(tiny_model("bert", job.tokenizer, initializer_range=0.3).config)
    before = job.evaluate(model)["loss"]
    trainer = job.trainer(model, arguments(tmp_path, max_steps=100, learning_rate=0.005))
    trainer.train()
    assert trainer.evaluate()["eval_loss"] == pytest.approx(job.evaluate(model)["loss"], rel=1e-3)
    assert job.evaluate(model)["loss"] < before / 4


def test_a_toy_preset_takes_our_tasks_and_exports(riddles, tmp_path):
    assert htc.prepare("riddles", sample=True, task="masked_lm").dataset["train"].column_names == ["input_ids"]
    assert "## riddles" in (htc.export(tmp_path / "out", "riddles", sample=True) / "README.md").read_text()
    with pytest.raises(ValueError, match="does not take dialogs"):
        htc.prepare("dialogs", sample=True, task=TellQuestions)
    with pytest.raises(ValueError, match="'ptb' belongs to"):
        register_preset(type("Mine", (Preset,), {"name": "ptb"}))


def test_only_tasks_name_a_task_and_jobs_name_no_corpus():
    def constants(folder):
        trees = [
            ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "hf_textcorpora" / folder).rglob("*.py")
        ]
        return {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}

    assert constants("jobs").isdisjoint([*TASKS, *PRESETS])
    # "translation" is also the name of a column.
    assert all(
        constants(folder).isdisjoint(TASKS.keys() - {"translation"}) for folder in ("publishing", "batching", "cli")
    )
