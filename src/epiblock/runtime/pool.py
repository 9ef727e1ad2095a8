"""Run short tasks on --threads threads, and hand back their results in order."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from epiblock.runtime import resources

Task = TypeVar("Task")
Result = TypeVar("Result")

_worker = threading.local()


def ordered_map(work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """Like `map`. At most two results a thread wait to be taken, which bounds memory."""
    # A task that waited for tasks of its own could leave no thread to run them.
    if resources.threads == 1 or hasattr(_worker, "active"):
        yield from map(work, tasks)
        return
    pool = _pool(resources.threads)
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) >= 2 * resources.threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """One for all maps, so that a map over another map's results stays within --threads."""
    return ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "active", True))
