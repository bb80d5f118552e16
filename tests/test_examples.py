import re
import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_an_example_learns_from_the_sample(path):
    result = subprocess.run([sys.executable, path, "--quick"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    if path.stem == "ptb_lstm":
        assert float(result.stdout.split()[-1]) < 10_000
    else:
        before, after = map(float, re.findall(r"loss (?:before|after): (.*)", result.stdout))
        assert after < before
