"""Prints every benchmark as Markdown, or those named: `make bench ONLY="packing batches"`.

Each runs in a process of its own, so that none inherits another's memory or warm caches.
"""

import subprocess
import sys
from pathlib import Path

PARTS = ["tokenizing", "packing", "batches", "loading", "training", "everyday", "scale", "interfaces"]

for part in sys.argv[1:] or PARTS:
    subprocess.run([sys.executable, Path(__file__).with_name(f"{part}.py")], check=True)
