"""The progress of a job with several stages, on standard error: a bar on a terminal, or else a few lines."""

import sys
import threading
import time
from typing import Any

from tqdm import tqdm

_LINE_INTERVAL_S = 60.0


class _ProgressLines(tqdm):
    """Writes a line when a stage first starts, and then at most one a minute."""

    _lock = threading.RLock()  # tqdm's own is a semaphore, which warns of a leak after SIGTERM

    def __init__(self, **options: Any) -> None:
        self._seen, self._last_time_s = set[tuple[str, bool]](), 0.0
        super().__init__(**options)

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        state, now_s = (self.desc, bool(self.postfix)), time.monotonic()
        if msg is None and (state not in self._seen or now_s - self._last_time_s > _LINE_INTERVAL_S):
            self._seen.add(state)
            self._last_time_s = now_s
            text = "{desc}: {percentage:.0f}%, {remaining} left" if self.n and self.total else "{desc}"
            line = self.format_meter(**self.format_dict | {"bar_format": text + "{postfix}"})
            print(line, file=self.fp, flush=True)
        return False


def open_progress(first_stage: str, *, enabled: bool) -> tqdm:
    """Return a progress bar, to be used as a context manager."""
    bar_type = tqdm if sys.stderr.isatty() else _ProgressLines
    return bar_type(desc=first_stage, disable=not enabled, leave=False, mininterval=1)


def start_stage(bar: tqdm, name: str, total: int = 0) -> None:
    """Restart the bar for a stage of ``total`` steps, or of an unknown number."""
    bar.set_description_str(name, refresh=False)
    bar.total = total or None
    bar.reset()
