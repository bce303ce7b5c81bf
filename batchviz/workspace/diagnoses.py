"""The diagnoses in memory, shared by every viewer."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeVar

from batchviz.model import BatchvizError, Tree, UnreadableError
from batchviz.workspace import reading
from batchviz.workspace.records import Entry, State
from batchviz.workspace.store import Store
from batchviz.workspace.worker import Worker

if TYPE_CHECKING:
    from batchviz.api import Diagnosis, Settings

T = TypeVar("T")
MAX_ENTRIES = 8
MAX_SOURCE_BYTES = 2 << 30
MAX_SETTINGS = 12


@dataclass
class _Slot:
    weight: int
    lock: Lock = field(default_factory=Lock)
    value: Any = None


class SharedCache:
    """Keeps the latest values, making each once however many threads ask at the same time."""

    def __init__(self, count: int, weight: int = 0) -> None:
        self._count, self._weight = count, weight
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()
        self._lock = Lock()

    def get(self, key: Hashable, make: Callable[[], T], weight: int = 0) -> T:
        """The value for `key`. The two latest stay whatever they weigh: Compare needs both."""
        slots = self._slots
        with self._lock:
            slot = slots.setdefault(key, _Slot(weight))
            slots.move_to_end(key)
            while len(slots) > self._count or (
                len(slots) > 2 and sum(each.weight for each in slots.values()) > self._weight
            ):
                slots.popitem(last=False)
        with slot.lock:
            if slot.value is None:
                slot.value = make()
            return slot.value


class Diagnoses:
    """Opens entries that a worker has read safely."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._opened = SharedCache(MAX_ENTRIES, MAX_SOURCE_BYTES)
        self._rebuilding = Lock()

    def get(self, entry: Entry, settings: "Settings | None") -> "Diagnosis":
        """A ready entry's diagnosis."""
        first, variants = self._opened.get(
            (entry.id, entry.name, entry.settings_json),
            lambda: (self._diagnose(entry), SharedCache(MAX_SETTINGS)),
            entry.size,
        )
        if entry.path:
            reading.unchanged_source(self._store.folder, entry)
        if settings is None or settings == entry.settings:
            return first
        return variants.get(settings, lambda: first.with_settings(settings))

    def cache_file(self, entry: Entry) -> Path:
        """An entry's HDF5 copy, which a worker writes if it is not there."""
        store = self._store
        cache = store.folder.cache(entry.id)
        with self._rebuilding, closing(Worker()) as worker:
            if not cache.exists():
                seconds = reading.seconds_allowed(entry.size)
                worker.call(seconds, reading.write_cache, store.folder, entry)
                with store.database.write() as db:
                    store.count_cache(db, entry.id)
        if not cache.exists():
            raise UnreadableError("This batch was removed a moment ago.")
        return cache

    def _diagnose(self, entry: Entry) -> "Diagnosis":
        earlier, previous = None, self._store.entries.get(entry.previous)
        if previous and previous.state is State.READY:
            with suppress(BatchvizError):
                earlier = reading.diagnose(self._tree(previous), previous, None)
        return reading.diagnose(self._tree(entry), entry, earlier)

    def _tree(self, entry: Entry) -> Tree:
        if reading.needs_cache(self._store.folder, entry):
            self.cache_file(entry)
        return reading.tree_of(self._store.folder, entry)
