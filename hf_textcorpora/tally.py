"""Counts of what was cut, skipped or unknown, logged once instead of once a row."""

import logging
import threading
from collections import Counter
from typing import SupportsInt

logger = logging.getLogger("hf_textcorpora")


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add(self, what: str, count: SupportsInt = 1) -> None:
        if count:
            with self._lock:
                self.counts[what] += int(count)

    def log(self, subject: str) -> None:
        if self.counts:
            logger.warning("%s: %s", subject, "; ".join(f"{count:,} {what}" for what, count in self.counts.items()))
