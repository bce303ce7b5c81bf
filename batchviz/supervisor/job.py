"""The script's process and its descendants, as `batchviz run` starts, signals and stops them."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import FrameType

import psutil

from batchviz import probe
from batchviz.probe.job_folder import JOB_FOLDER_VARIABLE, JobFolder
from batchviz.probe.watch.propagation import with_probe

BOOT = str(Path(probe.__file__).resolve().with_name("boot"))
RELAYED = (
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
# How long a process has between SIGTERM and SIGKILL. A job is stopped only while it eats memory.
GRACE_SECONDS = 1.0
# How long the idle process may take to die of a signal that went to the whole group.
GROUP_SIGNAL_SECONDS = 0.05


class Job:
    """A script that runs with the probe in it, and with our streams, terminal and process group.

    Attributes:
        pythons: By process id, the last seen command line of each Python among the descendants.
    """

    def __init__(self, command: Sequence[str], folder: JobFolder) -> None:
        path = with_probe(BOOT, os.environ.get("PYTHONPATH"))
        env = {**os.environ, "PYTHONPATH": path, JOB_FOLDER_VARIABLE: str(folder.root)}
        # Inherited descriptors are the script's too, as with `train.py <(...)`.
        self._process = subprocess.Popen(command, env=env, close_fds=False)
        self._folder = folder
        self._processes = {psutil.Process(self._process.pid)}
        self.pythons: dict[int, str] = {}

    @property
    def pid(self) -> int:
        """The script's process id."""
        return self._process.pid

    def wait(self, seconds: float | None) -> int | None:
        """Return the exit status as a shell gives it, or None if the script is still running."""
        try:
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        return status if status >= 0 else 128 - status

    def find_descendants(self) -> None:
        """Update `pythons` with the processes seen twice, which have had time to load the probe."""
        known = self._processes
        self._processes = {process for process in known if process.is_running()}
        with contextlib.suppress(psutil.Error):
            self._processes.update(psutil.Process(self.pid).children(recursive=True))
        for process in self._processes & known:
            with contextlib.suppress(psutil.Error):
                if Path(process.exe()).name.lower().startswith("python"):
                    self.pythons[process.pid] = " ".join(process.cmdline()).strip()

    def stop(self) -> None:
        """End the script and its workers. Those on a cluster see the flag, and end themselves."""
        self._folder.stopped.touch()
        self.find_descendants()
        for ending in (psutil.Process.terminate, psutil.Process.kill):
            for process in self._processes:
                with contextlib.suppress(psutil.Error):
                    ending(process)
            psutil.wait_procs(self._processes, GRACE_SECONDS)

    @contextlib.contextmanager
    def relaying_signals(self) -> Iterator[None]:
        """Pass on the signals that were sent to us alone, and outlive them all.

        Ctrl-C goes to the whole process group, and the script must not get it twice. An idle
        member of the group tells the two kinds apart: it dies only of a signal to the group.
        """
        idle = _start_idle_process()

        def relay(number: int, frame: FrameType | None) -> None:
            nonlocal idle
            if number == signal.SIGINT:
                self._folder.interrupted.touch()
            try:
                idle.wait(GROUP_SIGNAL_SECONDS)
                idle = _start_idle_process()
            except subprocess.TimeoutExpired:
                self._process.send_signal(number)

        relayed = [number for number in RELAYED if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, relay) for number in relayed}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            idle.communicate()


def _start_idle_process() -> subprocess.Popen[bytes]:
    """Start a process that does nothing until its input is closed or a signal ends it."""
    return subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
