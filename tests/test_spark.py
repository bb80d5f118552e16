"""The steps on two Spark executors."""

import os
import shutil
import sys
from collections import Counter

import pytest
from datasets import Dataset, load_dataset
from support import cli, column, load, tokenizer

import hf_textcorpora as htc
from hf_textcorpora import spark

pyspark = pytest.importorskip("pyspark.sql", reason="needs the spark extra")
pytestmark = [
    pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java 17 or later"),
    pytest.mark.xdist_group("spark"),
]
MASTER = "local-cluster[2,1,1024]"


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", "--conf spark.ui.enabled=false pyspark-shell")


def test_two_executors_give_the_local_ids_and_packing_loses_no_token():
    raw, of = load("dialogs", sample=True, split="all"), tokenizer("dialogs")
    step = htc.TokenizeDialog(of)
    local = htc.apply(raw, step, keep=["post"]).to_list()
    with pyspark.SparkSession.builder.master(MASTER).getOrCreate() as session:
        frame = session.createDataFrame(raw.data.table).repartition(4)
        found = spark.apply(frame, step, keep=["post"]).toArrow().to_pylist()
        assert sorted(found, key=str) == sorted(local, key=str)
        for strategy in ("concat", "best_fit"):
            packed = spark.apply(frame, step, htc.Pack(16, strategy)).toArrow()["input_ids"].to_pylist()
            assert max(map(len, packed)) == 16
            assert Counter(token for row in packed for token in row) == Counter(
                token for row in column(local) for token in row
            )
        texts = [f"{'Tide' if row % 2 else 'tide'} {row * row % 37}" for row in range(300)]
        rows = Dataset.from_dict({"text": texts, "place": range(300)})
        frame = session.createDataFrame(rows.data.table).repartitionByRange(4, "place").sortWithinPartitions("place")
        for steps in ([htc.Deduplicate()], [htc.Decontaminate(["tide 4"]), htc.Deduplicate(near=True)]):
            assert spark.apply(frame, *steps).toArrow().to_pylist() == htc.apply(rows, *steps).to_list()
        assert session.sparkContext.defaultParallelism == 2


def test_prepare_on_spark_writes_parquet_that_streams(tmp_path, write):
    for number in range(3):
        write(f"in/{number}.tsv", "".join(f"one {number % 2} {row}\tun {row}\n" for row in range(100)))
    cli(
        "prepare",
        "en_fr",
        "--data-dir",
        tmp_path / "in",
        "--out",
        tmp_path / "my data",
        "--spark",
        MASTER,
        "--deduplicate",
    )
    streamed = load_dataset(str(tmp_path / "my data"), streaming=True)
    local = htc.prepare("en_fr", data_dir=tmp_path / "in", deduplicate=True).dataset
    assert {split: list(rows) for split, rows in streamed.items()} == {
        split: list(rows) for split, rows in local.items()
    }
    assert len(htc.load_tokenizer(tmp_path / "my data")) == 16_000
    job = htc.Job.load(tmp_path / "my data")
    assert job.task == "translation" and job.dataset["train"].to_list() == local["train"].to_list()
    assert len(job.texts["validation"]) == len(local["validation"]) and sorted(os.listdir(tmp_path)) == [
        "in",
        "my data",
    ]
