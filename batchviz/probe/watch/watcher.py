"""One process's part in a job: saving the batch on a crash or a hang, and writing its status."""

from __future__ import annotations

import _thread
import atexit
import collections
import contextlib
import os
import signal
import sys
import time
import traceback
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..audit.auditor import Auditor
from ..audit.places import is_ours
from ..job_folder import JobFolder, ProcessStatus
from ..labels import Event
from ..process import this_process
from ..recorder import Recorder
from ..steps import StepCounter, unwrapped
from .found import FoundBatch
from .hangs import HangDetector
from .patching import Call
from .stack_search import find_batch

# How often stacks are looked at: far below `--hang-after`, and too seldom to slow the script.
TICK_SECONDS = 0.2
# A worker that is restarted into the same crash must not fill the disk.
MAX_CRASHES = 10
# Enough for any real chain of exceptions, and an end to one that is a circle.
MAX_CAUSES = 10
# Characters of an exception's message: about two lines of a terminal.
MAX_HEADLINE = 200
# One is enough to withhold the pass, and the summary has room for only a few.
MAX_FAILURES = 10


class Watcher:
    """Methods that take a `call` are interceptors for `patching.intercept`.

    Attributes:
        ray_nodes: The hosts on which this process can start Ray actors.
    """

    def __init__(self, folder: JobFolder) -> None:
        options = folder.options()
        self.folder = folder
        self.recorder = Recorder(folder.captures, options["run"])
        self.auditor = Auditor(Recorder(folder.evidence, options["run"]), self.noting_failure)
        os.register_at_fork(after_in_child=self.auditor.restart)
        self.ray_nodes: list[str] = []
        self._hangs = HangDetector(options["hang_after"])
        self._env_names: dict[StepCounter, str] = {}
        self._pid = 0

    def start(self) -> None:
        """Begin to watch this process, unless that has begun. A fork must begin anew."""
        if self._pid == os.getpid():
            return
        self._pid = os.getpid()
        # The steps of environments that are gone, less those that were taken before a fork.
        self._other_steps: collections.Counter[str] = collections.Counter()
        for log, name in list(self._env_names.items()):
            self._other_steps[name] -= log.steps
        self._errors: collections.Counter[str] = collections.Counter()
        self._failures: list[str] = []
        self._last_error: tuple[int, type] | None = None
        self._written: ProcessStatus | None = None
        self._lock = _thread.RLock()
        self.write_status()
        atexit.register(self.write_status)
        # Not through `threading`, where the script would see it.
        _thread.start_new_thread(self._tick_forever, ())

    def count_steps(self, env: Any, log: StepCounter) -> None:
        """Include an environment's steps in this process's status."""
        self.start()
        self._env_names[log] = type(unwrapped(env)).__name__
        weakref.finalize(env, self._forget, log).atexit = False

    def _forget(self, log: StepCounter) -> None:
        self._other_steps[self._env_names.pop(log)] += log.steps

    def note_failure(self, sentence: str) -> None:
        """Have the summary say that the probe could not do something."""
        if sentence not in self._failures and len(self._failures) < MAX_FAILURES:
            self._failures.append(sentence)
            self.write_status()

    @contextlib.contextmanager
    def noting_failure(self, task: str) -> Iterator[None]:
        """Keep what the block raises from the script, and note it as "cannot TASK"."""
        try:
            yield
        except Exception as error:
            self.note_failure(f"cannot {task}: {_headline(error)}")

    def write_status(self) -> None:
        """Tell the supervisor what this process has seen, if that has changed."""
        if self._pid != os.getpid():
            return
        with self._lock, contextlib.suppress(OSError):
            steps = collections.Counter(dict(self._other_steps))
            for log, name in list(self._env_names.items()):
                steps[name] += log.steps
            failures = list(self._failures)
            if self.recorder.dropped:
                failures.append("cannot save a capture")
            status = ProcessStatus(
                steps={name: count for name, count in steps.items() if count > 0},
                errors=dict(self._errors),
                failures=failures,
                ray_nodes=self.ray_nodes,
                updates=self.auditor.updates,
                unwatched=self.auditor.unwatched or _other_framework(),
                **this_process(),
            )
            if status != self._written:
                self.folder.write_status(status)
                self._written = status

    def guard(self, call: Call) -> Any:
        """Save the batch if the call raises."""
        try:
            return call()
        except BaseException as error:
            _hide_our_frames(error)
            self._on_crash(error)
            raise

    def guard_sampling(self, call: Call) -> Any:
        """Guard a library's call that samples steps for an update."""
        result = self.guard(call)
        self.auditor.after_sampling()
        return result

    def guard_update(self, call: Call) -> Any:
        """Guard a library's call that trains on one batch."""
        self.auditor.before_update()
        return self.guard(call)

    def in_child(self, call: Call) -> Any:
        """Watch a multiprocessing worker, which prints its own traceback and skips `atexit`."""
        self.start()
        process = call.args[0]
        process.run = Call(self.guard, Call(process.run))
        try:
            return call()
        finally:
            self.auditor.at_exit()
            self.write_status()

    def script_died(self, call: Call) -> None:
        """Intercept `sys.excepthook`."""
        kind, error, _ = call.args
        _hide_our_frames(error)
        call.func(kind, error, getattr(error, "__traceback__", None) or call.args[2])
        self._on_crash(error)

    def at_exit(self) -> None:
        """End the audits, and handle a crash that went to a `sys.excepthook` of the script's."""
        self.auditor.at_exit()
        self._on_crash(getattr(sys, "last_value", None))

    def pool_task_failed(self, call: Call) -> None:
        """Intercept the wrapper in which a pool's worker sends a task's exception back."""
        self._on_crash(call.args[1])
        call()

    def thread_died(self, call: Call) -> None:
        """Intercept `threading.excepthook`."""
        _hide_our_frames(call.args[0].exc_value)
        call()
        self._on_crash(call.args[0].exc_value)

    def ray_task_failed(self, call: Call) -> None:
        """Intercept `RayTaskError`, which a worker makes while it handles a task's exception."""
        if _is_ray_worker():
            self._on_crash(sys.exc_info()[1])
        call()

    def _on_crash(self, error: BaseException | None) -> None:
        """Count an exception, and save the batch on its stack, unless that has been done."""
        if not isinstance(error, (Exception, KeyboardInterrupt)):
            return
        with self.noting_failure("look for the batch of a crash"):
            self.start()
            causes = list(_causes(error))
            # One error passes several guards on its way out. Holding it would hold its frames.
            is_repeat = self._last_error in [(id(cause), type(cause)) for cause in causes]
            self._last_error = (id(error), type(error))
            if is_repeat or "RayTaskError" in type(error).__name__:  # Its worker has saved that.
                return
            event = Event.INTERRUPT if isinstance(error, KeyboardInterrupt) else Event.CRASH
            if event == Event.CRASH:
                self._errors[_headline(error)] += 1
                self.write_status()
                if sum(self._errors.values()) > MAX_CRASHES:
                    return
            best = find_batch([frame for cause in causes for frame in _frames_of(cause)])
            if best:
                text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
                self._save(best[0], event, traceback=text, error=_headline(error))

    def _save(self, found: FoundBatch, event: str, **context: Any) -> None:
        if found.batch is not None:
            self.recorder.save(found.batch, found.part, event, found.settings, **context)
            self.write_status()

    def _tick_forever(self) -> None:
        """Obey the supervisor's flags and look for hangs, until the job's folder is gone."""
        # Signals are for the script's own threads.
        signal.pthread_sigmask(signal.SIG_BLOCK, range(1, signal.SIGSYS + 1))
        was_interrupted = False
        while self.folder.root.exists():
            time.sleep(TICK_SECONDS)
            if self.folder.stopped.exists() and _is_ray_worker():
                os._exit(1)
            with self.noting_failure("look for a hang"):
                self.write_status()
                # Ctrl-C reaches the script and its children by itself, but not Ray's workers.
                if not was_interrupted and _is_ray_worker() and self.folder.interrupted.exists():
                    was_interrupted = True
                    self._save_on_interrupt()
                self._save_if_stuck()

    def _save_on_interrupt(self) -> None:
        for stack in _other_stacks():
            best = find_batch(stack, running=True)
            if best:
                self._save(best[0], Event.INTERRUPT, traceback=_format_stack(stack))

    def _save_if_stuck(self) -> None:
        for stack in _other_stacks():
            stuck = self._hangs.stuck_batch(stack)
            if stuck:
                found, seconds = stuck
                self._save(found, Event.HANG, traceback=_format_stack(stack), seconds=seconds)


def _other_framework() -> str:
    """Return why this process's updates may go unseen, if it has loaded such a library."""
    for module, name in (("jax", "JAX"), ("tensorflow", "TensorFlow")):
        if module in sys.modules and "torch" not in sys.modules:
            return f"the script uses {name}"
    return ""


def _is_ray_worker() -> bool:
    return bool(this_process()["kind"] == "Ray worker")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception, and those that it was raised from or while handling."""
    for _ in range(MAX_CAUSES):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _hide_our_frames(error: BaseException | None) -> None:
    """Take the probe's frames out of the middle and the end of an exception's tracebacks."""
    for cause in _causes(error):
        entry = cause.__traceback__
        while entry and entry.tb_next:
            if is_ours(entry.tb_next.tb_frame):
                entry.tb_next = entry.tb_next.tb_next
            else:
                entry = entry.tb_next


def _headline(error: BaseException) -> str:
    """Return an exception's type and message, on one short line."""
    message = " ".join(str(error).split())
    if len(message) > MAX_HEADLINE:
        message = message[:MAX_HEADLINE] + " ..."
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _frames_of(error: BaseException) -> list[FrameType]:
    """Return the whole stack at the time of the raise, including what lies above the handler."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return _stack(frames[0].f_back) + frames if frames else []


def _stack(frame: FrameType | None) -> list[FrameType]:
    """Return a frame and its callers, outermost first."""
    return [each for each, _ in traceback.walk_stack(frame)][::-1] if frame else []


def _other_stacks() -> list[list[FrameType]]:
    """Return the stack of every thread but this one."""
    ours = _thread.get_ident()
    return [_stack(top) for thread, top in sys._current_frames().items() if thread != ours]


def _format_stack(stack: list[FrameType]) -> str:
    theirs = ((frame, frame.f_lineno or 0) for frame in stack if not is_ours(frame))
    lines = traceback.StackSummary.extract(theirs).format()
    return "Stack (most recent call last):\n" + "".join(lines)
