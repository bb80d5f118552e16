"""Prints every benchmark as Markdown, or those named: `make bench ONLY="chats batches"`.

Each runs in a process of its own, so that none inherits another's memory or warm caches.
"""

import compileall
import subprocess
import sys
from pathlib import Path

PARTS = [
    "training",
    "tokenizing",
    "forms",
    "vocabularies",
    "interfaces",
    "chats",
    "batches",
    "prepared",
    "cleaning",
    "loading",
    "everyday",
    "scale",
]

# As pip does for the peers. A checkout may have no bytecode, and would pay for it in every process.
compileall.compile_dir(Path(__file__).parent.parent / "hf_textcorpora", quiet=1)
for part in sys.argv[1:] or PARTS:
    subprocess.run([sys.executable, Path(__file__).with_name(f"{part}.py")], check=True)
