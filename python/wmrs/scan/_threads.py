"""Runs a job on this machine's cores, and gives its outcomes in order.

Several splits are read at once, so that many compressed files unpack in parallel. Their chunks
share one pool of workers, so that a single such file still uses every core.
"""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

from wmrs.scan._job import Job, Outcome
from wmrs.scan._splits import Split

_BACKLOG_BYTES = 32 << 20


class _Lane:
    """Reads one split on its own thread, no further ahead than a bounded backlog."""

    def __init__(
        self, job: Job, split: Split, workers: ThreadPoolExecutor, slots: threading.Semaphore
    ) -> None:
        self._changed = threading.Condition()
        self._backlog: deque[tuple[Future[Outcome] | BaseException | None, int]] = deque()
        self._backlog_bytes = 0
        self._is_cancelled = False
        # A daemon, since it may be waiting on a pipe when the scan is interrupted.
        threading.Thread(target=self._read, args=(job, split, workers, slots), daemon=True).start()

    def _read(
        self, job: Job, split: Split, workers: ThreadPoolExecutor, slots: threading.Semaphore
    ) -> None:
        try:
            for task in job.tasks(split):
                slots.acquire()
                try:
                    future = workers.submit(job.process, task)
                except RuntimeError:
                    slots.release()
                    raise
                future.add_done_callback(lambda _: slots.release())
                if not self._put(future, job.outcome_bytes(task.chunk)):
                    return
            self._put(None, 0)
        except BaseException as error:
            self._put(error, 0)

    def _put(self, item: Future[Outcome] | BaseException | None, size: int) -> bool:
        with self._changed:
            self._backlog.append((item, size))
            self._backlog_bytes += size
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_cancelled or self._has_room())
            return not self._is_cancelled

    def _has_room(self) -> bool:
        return self._backlog_bytes < _BACKLOG_BYTES

    def cancel(self) -> None:
        with self._changed:
            self._is_cancelled = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Outcome]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog)
                item, size = self._backlog.popleft()
                self._backlog_bytes -= size
                self._changed.notify_all()
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item.result()


def outcomes(job: Job, splits: Iterable[Split], threads: int) -> Iterator[Outcome]:
    if threads == 1:
        yield from chain.from_iterable(map(job.outcomes, splits))
        return
    workers = ThreadPoolExecutor(threads, "wmrs")
    slots = threading.Semaphore(2 * threads)
    waiting = (_Lane(job, split, workers, slots) for split in splits)
    lanes: deque[_Lane] = deque()
    try:
        lanes.extend(islice(waiting, 2 * threads))
        while lanes:
            yield from lanes[0]
            lanes.popleft()
            lanes.extend(islice(waiting, 1))
    finally:
        for lane in lanes:
            lane.cancel()
        workers.shutdown(wait=False, cancel_futures=True)
