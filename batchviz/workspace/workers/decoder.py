"""Checking entries in the background: new ones, and then those whose results are stale."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

from batchviz.model import BatchvizError, SettingsError, UnreadableError
from batchviz.workspace.entry import Entry
from batchviz.workspace.intake.store import Store
from batchviz.workspace.workers import worker_jobs
from batchviz.workspace.workers.checking import Checking, check_again, fingerprint
from batchviz.workspace.workers.worker import TooSlowError, Worker
from batchviz.workspace.workers.worker_jobs import Checked

# A file under this size is decoded in a second or so; one that takes QUICK_LIMIT_S is an exception.
LARGE_BYTES = 16 << 20
QUICK_LIMIT_S = 8
# An idle queue is polled too often for a person to notice; a failing one seldom enough to rest.
POLL_S, RETRY_S = 0.1, 5


class Decoder:
    """Three queues, each with a worker: quick, slow and stale.

    No slow file holds up small ones, except those that follow it in its run. Stale entries are
    checked only while no new one waits. The queues are the index itself, so nothing is lost when
    the app is killed. Two apps may decode the same entry; the first result stands.

    Attributes:
        problems: By queue, why it is not moving at the moment, such as a full disk.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stopping = Event()
        self._fingerprint = ""
        self.problems: dict[Worker, str] = {}
        self._quick, self._slow, self._stale = Worker(), Worker(), Worker(is_idle=True)
        steps = {
            self._quick: self._decode_next,
            self._slow: self._decode_next,
            self._stale: self._check_next_stale,
        }
        self._threads = [
            Thread(target=self._work, args=queue, name="batchviz-decoder", daemon=True)
            for queue in steps.items()
        ]

    def start(self) -> None:
        """Starts a thread for each queue."""
        for thread in self._threads:
            thread.start()

    def warm_up(self) -> None:
        """Has the worker for small files ready before the first one comes."""
        with suppress(BatchvizError):  # The first file will meet the same error, and show it.
            self._quick.call(worker_jobs.seconds_allowed(0), worker_jobs.warm_up)

    def close(self) -> None:
        """Stops at once. An entry in hand stays in its queue, for the next start."""
        self._stopping.set()
        for worker in (self._quick, self._slow, self._stale):
            worker.close()
        for thread in filter(Thread.is_alive, self._threads):
            thread.join()

    def _work(self, worker: Worker, step: Callable[[Worker], bool]) -> None:
        """Repeats a queue's `step`, which returns whether there was anything to do."""
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                pause = 0 if step(worker) else POLL_S
                self.problems.pop(worker, None)
            except (BatchvizError, OSError) as error:
                if not self._stopping.is_set() and str(error) not in list(self.problems.values()):
                    logging.getLogger(__name__).warning("%s", error)
                pause, self.problems[worker] = RETRY_S, str(error)

    def _decode_next(self, worker: Worker) -> bool:
        is_slow = worker is self._slow
        entry = self._store.queue.next_to_decode(slow=is_slow, large_bytes=LARGE_BYTES)
        if entry:
            self._decode(worker, entry)
        return entry is not None

    def _check_next_stale(self, worker: Worker) -> bool:
        queue = self._store.queue
        # Only when it changes: two apps with different plug-ins must not undo each other for ever.
        if (current := fingerprint()) != self._fingerprint:
            queue.mark_stale_unless(current)
            self._fingerprint = current
        entry = None if queue.any_decoding() else queue.next_stale()
        if entry:
            # On a busy machine, a worker of the lowest priority may never get its turn.
            check_again(self._store, entry, worker, self._slow)
        return entry is not None

    def _decode(self, worker: Worker, entry: Entry) -> None:
        is_quick, checking = worker is self._quick, Checking(self._store, entry)
        seconds = QUICK_LIMIT_S if is_quick else worker_jobs.seconds_allowed(entry.size)
        try:
            checked = checking.run(worker, seconds)
        except (UnreadableError, SettingsError) as error:
            if is_quick and isinstance(error, TooSlowError):
                self._requeue(entry, "slow = 1")
                return
            if time.time() < entry.patient_until:
                self._requeue(entry, "problem = 'It seems to be still being written.'")
                return
            checked = Checked.unreadable(error)
        checking.keep(checked)
        if entry.streamed:  # The run's next batch will be about as large.
            self._store.quota.keep_free(entry.size, spare=entry.id)

    def _requeue(self, entry: Entry, change: str) -> None:
        with self._store.database.write() as db:
            db.execute(
                f"UPDATE entries SET {change} WHERE id = ? AND state = 'decoding'", (entry.id,)
            )
