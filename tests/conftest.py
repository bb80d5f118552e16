import os
import shutil
import tempfile
from pathlib import Path

# Before `datasets` is imported. Tests use a cache of their own, and never the pinned URLs.
REAL_MIRROR = os.environ.setdefault("HTC_TEST_MIRROR", os.environ.get("HF_TEXTCORPORA_MIRROR", ""))
CACHE = tempfile.mkdtemp(prefix="hf_textcorpora_tests_")
os.environ |= {
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_DATASETS_CACHE": CACHE,
    "HF_DATASETS_DOWNLOADED_DATASETS_PATH": f"{CACHE}/downloads",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_TEXTCORPORA_MIRROR": REAL_MIRROR or f"{CACHE}/no-mirror",
    "OMP_NUM_THREADS": "1",
    "COLUMNS": "160",
}

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "real: needs the real corpora, in the folder that HF_TEXTCORPORA_MIRROR names")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real") and not (REAL_MIRROR and Path(REAL_MIRROR).is_dir()):
        pytest.skip("needs the real corpora: set HF_TEXTCORPORA_MIRROR to a folder from `hf-textcorpora mirror`")


def pytest_unconfigure():
    shutil.rmtree(CACHE, ignore_errors=True)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few lines span many blocks and batches."""
    monkeypatch.setattr("hf_textcorpora.corpora.readers.blocks.BLOCK_BYTES", 64)
    monkeypatch.setattr("hf_textcorpora.core.tables.tables_of.__defaults__", (64,))


@pytest.fixture
def engines_at_once(monkeypatch):
    """Engines start on the first byte, so that short texts test them."""
    from hf_textcorpora.tokenization.encoder import ENGINES

    for engine in ENGINES:
        monkeypatch.setattr(engine, "worthwhile_from", 0)
