"""Turning live objects into capture files."""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .arguments import SETTINGS, link_in, require_valid, unknown_setting
from .delivery import is_exiting, say
from .folder_target import FolderTarget
from .labels import Part
from .minibatches import STORED, Minibatches
from .outbox import Outbox
from .outgoing import SUFFIX, OutgoingFile, capture_id
from .paths import INBOX, default_run, drop_folder, is_workspace
from .process import is_daemon_process, this_process, versions
from .snapshots import snapshot
from .training import Tables, Training, tables_of, with_tables
from .upload import AppLink

FORMAT_VERSION = 1
# Hours of ordinary PPO batches, or fifty of 40 MB, and a small part of any disk.
MAX_QUEUED_BYTES = 2 * 2**30
# How long a process that may be killed at any moment waits for an app that is taking its capture.
HAND_OVER_SECONDS = 10.0

_EXPECTED = {
    "step": "one number",
    "scalars": "a dict of single numbers",
    "minibatches": "a list with the indices of each minibatch",
}


class Recorder:
    """Streams batches to batchviz. It never raises into training, and can be pickled or forked.

    Args:
        target: A folder, or the link that the app prints. By default, your workspace.
        run: The name that the batches are shown under. By default, the script and the time.
        max_queued_bytes: How much may wait in the spool for this target. Past it, captures are
            dropped.
        every: Keep the first batch that `record` is given, and then one in this many.
        **settings: What `batchviz.check` should know of every batch: `rule`, `size`, `gamma`,
            `lambda_`, `observation_space`, `action_space` and so on.

    Raises:
        ValueError: The target is neither a folder nor a whole link, or `every` or a setting is
            wrong.
        TypeError: There is no setting of that name.
    """

    def __init__(
        self,
        target: str | os.PathLike[str] | None = None,
        run: str | None = None,
        max_queued_bytes: int = MAX_QUEUED_BYTES,
        every: int = 1,
        **settings: Any,
    ) -> None:
        if not hasattr(every, "__index__") or every < 1:
            raise ValueError(f"`every` must be a whole number, 1 or more, not {every!r}.")
        for name, value in settings.items():
            require_valid(name, value)
        link = link_in(target)
        self._is_link = link is not None
        self._is_default = target is None
        self.target = link or str(drop_folder(target))
        self.run = run or default_run()
        self.max_queued_bytes = max_queued_bytes
        self.every = int(every)
        self.settings = settings
        self.saves = 0
        self._start_writer()

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = ("_outbox", "_sequence", "_calls", "_keeps_latest", "_misspelled")
        state = {name: value for name, value in vars(self).items() if name not in rebuilt}
        if self._is_link:
            # Pickles end up in checkpoints, so a copy can add batches but not read or delete any.
            state["target"] = AppLink(self.target).upload_only()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # These two are missing in checkpoints of the first release.
        self._is_default = False
        self.every = 1
        vars(self).update(state)
        self._start_writer()

    @property
    def delivered(self) -> int:
        """How many of this process's captures are in the folder, or acknowledged by the app."""
        return self._own_outbox().delivered

    @property
    def dropped(self) -> int:
        """How many of this process's captures are lost. One that waits in the spool is not."""
        return self._own_outbox().dropped

    def record(
        self,
        obj: Any,
        part: str = "batch",
        step: Any = None,
        scalars: Mapping[str, Any] | None = None,
        minibatches: Minibatches | Iterable[Any] | None = None,
        **settings: Any,
    ) -> None:
        """Write `obj` as it is now to a file. An upload goes on in the background.

        Args:
            obj: Anything that `batchviz.load` takes.
            part: "minibatch" or "unfinished" if `obj` is less than a whole train batch.
            step: How far training has come, such as the count of environment steps.
            scalars: Numbers to show beside the batch's own, such as the loss, by name.
            minibatches: The rows of `obj` that went into each minibatch.
            **settings: Settings for this batch, on top of the recorder's.
        """
        with self.suppress_errors():
            if self._is_kept(part):
                settings = {**self.settings, **self._known(settings)}
                tables = self._optional("minibatches", minibatches, tables_of)
                self._write(obj, part, settings, self._progress(step, scalars), tables or {})

    def training_on(
        self,
        obj: Any,
        step: Any = None,
        scalars: Mapping[str, Any] | None = None,
        numbering: str = STORED,
        **settings: Any,
    ) -> Training:
        """Copy `obj` now, and return what takes its minibatches and then writes the capture.

        Use it in a `with` statement around the update. The arguments are those of `record`.

        Args:
            numbering: "env" if a minibatch's indices are `env * steps + t` although `obj` is
                shaped (steps, envs), and "sequence" if they number whole sequences.
        """
        with self.suppress_errors():
            if self._is_kept(Part.BATCH):
                settings = {**self.settings, **self._known(settings)}
                copy, progress = snapshot(obj), self._progress(step, scalars)

                def write(tables: Tables, later_scalars: Any) -> None:
                    context = {**progress, **self._progress(None, later_scalars)}
                    self._write(copy, Part.BATCH, settings, context, tables)

                return Training(write, numbering)
        return Training(None, numbering)

    def _is_kept(self, part: str) -> bool:
        """Count a batch, and return whether `every` keeps it. A minibatch goes with its batch."""
        if part != Part.MINIBATCH:
            self._keeps_latest = next(self._calls) % self.every == 0
        return self._keeps_latest

    def _write(
        self, obj: Any, part: str, settings: dict[str, Any], context: dict[str, Any], tables: Tables
    ) -> None:
        with self.suppress_errors():
            outbox = self._own_outbox()
            outbox.put(self._pack(obj, part, "record", with_tables(settings, tables), context))
            if is_exiting() or is_daemon_process():
                outbox.wait_unless_failing(HAND_OVER_SECONDS)

    def save(
        self, obj: Any, part: str, event: str, settings: dict[str, Any], **context: Any
    ) -> None:
        """Record a capture and wait for its delivery, in a process that may be about to die.

        If the target does not take it in time, a copy goes to the user's workspace.
        """
        self.saves += 1
        with self.suppress_errors():
            outbox = self._own_outbox()
            outgoing = self._pack(obj, part, event, {**settings, **self.settings}, context)
            outbox.put(outgoing)
            outbox.wait_unless_failing(HAND_OVER_SECONDS)
            if outbox.is_waiting(outgoing.name):
                _copy_to_workspace(outgoing)

    @contextlib.contextmanager
    def suppress_errors(self) -> Iterator[None]:
        """Turn a failure to capture into a dropped capture, so that training goes on."""
        try:
            yield
        except Exception as error:
            with contextlib.suppress(Exception):
                self._own_outbox().count_drop(str(self.run), repr(error))

    def flush(self, timeout: float = 30.0) -> bool:
        """Wait up to `timeout` seconds for delivery, and return whether every capture is safe.

        A capture is safe at the target and in the spool. After a drop, the result stays False.
        """
        return self._own_outbox().flush(timeout)

    def _start_writer(self) -> None:
        target: AppLink | FolderTarget
        if self._is_link:
            target = AppLink(self.target)
        else:
            path = Path(self.target)
            is_inbox = self._is_default or (path.name == INBOX and is_workspace(path.parent))
            target = FolderTarget(path, is_inbox)
        self._sequence = itertools.count()
        self._calls = itertools.count()
        self._keeps_latest = True
        self._misspelled: set[str] = set()
        self._outbox = Outbox(target, self.max_queued_bytes)

    def _own_outbox(self) -> Outbox:
        # A forked child has its parent's queue, but not the thread that empties it.
        if self._outbox.pid != os.getpid():
            self._start_writer()
        return self._outbox

    def _known(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the settings that exist. Each of the others is reported once."""
        for name in settings:
            if name not in SETTINGS and name not in self._misspelled:
                self._misspelled.add(name)
                say(f"{unknown_setting(name)} Batches are recorded without it.")
        return {name: value for name, value in settings.items() if name in SETTINGS}

    def _progress(self, step: Any, scalars: Any) -> dict[str, Any]:
        """Return the part of a capture's context that says how far training has come."""
        found = {
            "step": self._optional("step", step, int),
            "scalars": self._optional("scalars", scalars, _floats),
        }
        return {name: value for name, value in found.items() if value is not None}

    def _optional(self, name: str, value: Any, convert: Callable[[Any], Any]) -> Any:
        """Return an argument as it is stored, or None if it is missing or wrong.

        A wrong one is reported once.
        """
        try:
            return None if value is None else convert(value)
        except Exception:
            if name not in self._misspelled:
                self._misspelled.add(name)
                say(f"`{name}` must be {_EXPECTED[name]}. Batches are recorded without it.")
            return None

    def _pack(
        self, obj: Any, part: str, event: str, settings: dict[str, Any], context: dict[str, Any]
    ) -> OutgoingFile:
        """Return the capture file of a batch. docs/capture.md describes its keys."""
        if isinstance(obj, (str, os.PathLike)):
            raise TypeError("record() takes a batch; to stream a file, copy it into the folder")
        if "policies" in settings:  # What the user said beats what a hook found.
            found = settings["policies"].items()
            own = {name: {**each, **self.settings} for name, each in found}
            settings = {**settings, "policies": self.settings.get("policies", own)}
        writer, sequence, now = self._outbox.writer, next(self._sequence), time.time()
        name = capture_id(now, writer, sequence, event)
        capture = {
            "batchviz_capture": FORMAT_VERSION,
            "id": name,
            "run": self.run,
            "writer": writer,
            "sequence": sequence,
            "time": now,
            "dropped": self._outbox.lost,
            "part": part,
            "event": event,
            # Pickling makes the copy.
            "batch": snapshot(obj, copy=False),
            "settings": snapshot(settings, copy=False),
            "context": snapshot({"versions": versions(), "process": this_process(), **context}),
        }
        return OutgoingFile(str(self.run), name + SUFFIX, pickle.dumps(capture, protocol=4))


def _floats(scalars: Mapping[str, Any]) -> dict[str, float]:
    # `item`, since `float` of a tensor that has a gradient prints a warning.
    return {str(k): float(v.item() if hasattr(v, "item") else v) for k, v in scalars.items()}


def _copy_to_workspace(outgoing: OutgoingFile) -> None:
    inbox = FolderTarget(drop_folder(None), is_inbox=True)
    with contextlib.suppress(OSError):  # It still waits for its target.
        inbox.write(outgoing)
        say("a copy of the capture is in your workspace: run `batchviz`")
        if inbox.limit:
            inbox.limit.add(len(outgoing.data))
