"""Progress bars."""

import threading
from collections.abc import Callable
from typing import Any

Progress = Callable[[int, int], Any] | None  # told of each range that is done


class progress_bar:
    """A context that gives a function to advance a tqdm bar from any thread, or None if no bar is wanted."""

    def __init__(self, wanted: bool, total: int) -> None:
        self._bar = None
        if wanted:
            try:
                from tqdm.auto import tqdm
            except ImportError as error:
                raise ImportError("progress=True needs tqdm: install it, or fastknn's `progress` extra") from error
            # tqdm's own monitor thread would outlive the call.
            self._bar = type("Bar", (tqdm,), {"monitor_interval": 0})(total=total, unit="row", miniters=1)
            self._lock = threading.Lock()

    def _advance(self, start: int, stop: int) -> None:
        assert self._bar is not None
        with self._lock:
            self._bar.update(stop - start)

    def __enter__(self) -> Progress:
        return None if self._bar is None else self._advance

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
