"""Run kernels on plain threads that live for one call, so that nothing is left behind for `fork` to break."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from .._kernels import engine
from .limits import thread_count
from .progress import Progress

Task = TypeVar("Task")
Result = TypeVar("Result")

SECONDS_PER_THREAD = 2.5e-4  # the least work that repays starting a thread


class _Helper(threading.Thread):
    """Each has its own queue, since a shared one would wake them one after another."""

    def __init__(self) -> None:
        super().__init__(name="fastknn")
        self.errands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def run(self) -> None:
        while errand := self.errands.get():
            errand()
            del errand  # it holds the tasks and their results


class Team:
    """The threads of one call. Kernels take its `cancel` flag, which the first failure on any thread sets.

    As a context, it keeps its helpers from one map to the next.
    """

    def __init__(self, seconds: float, workers: int | None) -> None:
        """As many threads as a job of about this duration should use."""
        useful = int(seconds / SECONDS_PER_THREAD)
        self.size = min(useful, thread_count(workers)) if useful > 1 else 1
        self.cancel = engine.CancelFlag()
        self._helpers: list[_Helper] | None = None

    def __enter__(self) -> Self:
        self._helpers = []
        return self

    def __exit__(self, *_: object) -> None:
        helpers, self._helpers = self._helpers or [], None
        for helper in helpers:
            helper.errands.put(None)
        for helper in helpers:
            if helper.is_alive():
                helper.join()

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Map over the tasks on this thread and the helpers. The first failure stops them all, and is raised here."""
        if self.size == 1 or len(tasks) < 2:
            return [function(task) for task in tasks]
        if self._helpers is None:
            with self:
                return self.map(function, tasks)
        results: list[Any] = [None] * len(tasks)
        waiting = deque(enumerate(tasks))
        failures: list[BaseException] = []

        def work() -> None:
            try:
                while not failures:
                    try:
                        place, task = waiting.popleft()
                    except IndexError:
                        return
                    results[place] = function(task)
            except BaseException as failure:
                failures.append(failure)
                self.cancel.set()

        def assist(finished: threading.Event) -> None:
            work()
            finished.set()

        # An interrupted Thread.join can mark a running thread as stopped, so the long wait is on events.
        events = [threading.Event() for _ in range(min(self.size, len(tasks)) - 1)]
        try:
            while len(self._helpers) < len(events):
                self._helpers.append(_Helper())
                self._helpers[-1].start()
            for helper, event in zip(self._helpers, events, strict=False):
                helper.errands.put(partial(assist, event))
            work()
            for event in events:
                while not event.wait(0.05):  # Windows delivers Ctrl-C only between waits
                    pass
        except BaseException as failure:
            failures.insert(0, failure)
            self.cancel.set()
        if failures:  # leaving the context waits for the helpers, which the flag has stopped
            del failures[1:]
            raise failures.pop()
        return results

    def run_ranges(
        self,
        kernel: Callable[[engine.CancelFlag, int, int], Result],
        total: int,
        longest: int = 1 << 62,
        advance: Progress = None,
    ) -> list[Result]:
        """Call `kernel(cancel, start, stop)` on equal ranges that cover `total`: one a thread, or more if too long."""
        if self.size == 1 and total <= longest and advance is None:
            return [kernel(self.cancel, 0, total)] if total else []
        count = min(total, self.size * -(-total // (self.size * longest)))

        def run(number: int) -> Result:
            start, stop = number * total // count, (number + 1) * total // count
            result = kernel(self.cancel, start, stop)
            if advance:
                advance(start, stop)
            return result

        return self.map(run, range(count))
