"""Run kernels on plain threads that live for one call, so that nothing is left behind for `fork` to break."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .limits import thread_count

Task = TypeVar("Task")
Result = TypeVar("Result")
Progress = Callable[[int, int], Any] | None  # told of each range that is done

SECONDS_PER_THREAD = 2.5e-4  # the least work that repays starting a thread


class _Abandoned(Exception):
    """Another thread of the same call has failed."""


class _Local(threading.local):
    failures: Sequence[BaseException] = ()


_local = _Local()


def checkpoint() -> None:
    """Long kernels call this now and then. Running it is also what lets Python handle Ctrl-C."""
    if _local.failures:
        raise _Abandoned


def threads_for(seconds: float, workers: int | None) -> int:
    """How many threads a job of about this duration should use."""
    useful = int(seconds / SECONDS_PER_THREAD)
    return min(useful, thread_count(workers)) if useful > 1 else 1


def run_tasks(function: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """Map over the tasks on this thread and some helpers. The first failure stops them all, and is raised here."""
    if threads == 1 or len(tasks) < 2:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = deque(enumerate(tasks))
    failures: list[BaseException] = []

    def work() -> None:
        outer, _local.failures = _local.failures, failures
        try:
            while not failures:
                try:
                    place, task = waiting.popleft()
                except IndexError:
                    return
                results[place] = function(task)
        except BaseException as failure:
            failures.append(failure)
        finally:
            _local.failures = outer

    def assist(finished: threading.Event) -> None:
        work()
        finished.set()

    # An interrupted Thread.join can mark a running thread as stopped, so the long wait is on events.
    events = [threading.Event() for _ in range(min(threads, len(tasks)) - 1)]
    helpers = [threading.Thread(target=assist, args=(event,), name="fastknn") for event in events]
    try:
        for helper in helpers:
            helper.start()
        work()
        for event in events:
            while not event.wait(0.05):  # Windows delivers Ctrl-C only between waits
                pass
    except BaseException as failure:
        failures.insert(0, failure)
    for helper in helpers:
        if helper.is_alive():
            helper.join()
    if failures:
        del failures[1:]
        raise failures.pop()
    return results


def run_ranges(
    function: Callable[[int, int], Result], total: int, threads: int, longest: int = 1 << 62, advance: Progress = None
) -> list[Result]:
    """Call `function(start, stop)` on equal ranges that cover `total`: one per thread, or more if that is too long."""
    if threads == 1 and total <= longest and advance is None:
        return [function(0, total)] if total else []
    count = min(total, threads * -(-total // (threads * longest)))

    def run(number: int) -> Result:
        start, stop = number * total // count, (number + 1) * total // count
        result = function(start, stop)
        if advance:
            advance(start, stop)
        return result

    return run_tasks(run, range(count), threads)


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
