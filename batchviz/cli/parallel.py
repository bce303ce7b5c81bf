"""Runs a task here, in local processes or on Ray. The verdicts are the same either way."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from batchviz import plugins
from batchviz.checks.values.collapsed_policy import Fall, fall_of_entropy
from batchviz.cli.verdicts import Task, Verdict
from batchviz.diagnosis.inputs import Input
from batchviz.model import BatchvizError
from batchviz.model.progress import LISTENER, tracked
from batchviz.runs import BatchRecord, Run
from batchviz.runs.records import Shapes

_DIED = "The process that read it died, more than once; it may be out of memory."
_TRIES = 3  # A worker may die once or twice for another file's sake, as when memory runs out.

Work = Callable[[Task], Iterator[Any]]
Mapper = Callable[[Work, Sequence[Task]], Iterator[list[Any] | None]]
"""Does the work on each task elsewhere. It gives `None` for a task whose process kept dying."""


def in_order(task: Task, jobs: int, ray_address: str | None) -> Iterator[Verdict]:
    """The verdict on each input."""
    if ray_address is not None:
        with _ray_cluster(ray_address) as ray:
            return iter(list(_one_by_one(task, partial(_on_ray, ray))))
    if jobs > 1 and len(task.inputs) > 1:
        return _one_by_one(task, partial(_in_processes, jobs))
    return task.verdicts()


def _one_by_one(task: Task, mapper: Mapper) -> Iterator[Verdict]:
    """Checks each input as a task of its own.

    An input's past is known only when those before it have been read. So each is checked as if it
    came right after its run's first, and again only if its real past says something else of it.
    """
    first = {each.run: each for each in reversed(task.inputs)}
    later = [each for each in task.inputs if each is not first[each.run] and not each.past]
    keys = list(dict.fromkeys(each.run for each in later))
    collected = mapper(Task.records, [replace(task, inputs=[first[key]]) for key in keys])
    openings = {key: Run.of(records or ()) for key, records in zip(keys, collected, strict=True)}

    def single(each: Input, run: Run) -> Task:
        return replace(task, inputs=[each], runs={each.run: run})

    def guessed_past(each: Input) -> Run:
        return Run() if each is first[each.run] else openings.get(each.run, Run())

    runs: dict[str, Run] = {}
    held: list[Verdict | Task] = []  # From the first input that must be checked again.
    answers = mapper(Task.verdicts, [single(each, guessed_past(each)) for each in task.inputs])
    for each, answer in zip(tracked("file", task.inputs), answers, strict=True):
        verdict, past = _verdict(each, answer), runs.get(each.run, Run())
        runs[each.run] = Run.of(verdict.records, after=past)
        if not each.past and _is_told_apart(verdict.records, past, guessed_past(each)):
            held.append(single(each, past))
        elif held:
            held.append(replace(verdict, records=()))
        else:
            yield verdict
    again = mapper(Task.verdicts, [each for each in held if isinstance(each, Task)])
    for item in held:
        yield _verdict(item.inputs[0], next(again)) if isinstance(item, Task) else item
    next(again, None)  # Lets the pool close.


def _verdict(each: Input, answer: list[Verdict] | None) -> Verdict:
    return answer[0] if answer else Verdict.unreadable(each.source.name, _DIED)


def _is_told_apart(records: Sequence[BatchRecord], past: Run, other: Run) -> bool:
    """Whether the checks across batches would judge these records differently after the two."""
    for record in records:
        if _told_by(past, record) != _told_by(other, record):
            return True
        past, other = past.after(record), other.after(record)
    return False


def _told_by(past: Run, record: BatchRecord) -> tuple[Shapes, bytes, Fall | None] | None:
    """All that checks read from a past: first shapes, steps that it held, a fall of entropy."""
    if (latest := past.latest(record.stream)) is None:
        return None
    shapes = {path: latest.first_shapes.get(path, own) for path, own in record.shapes.items()}
    earlier = [each.step_hashes for each in past.sharing_episodes(record)]
    repeated = np.intersect1d(record.step_hashes, np.concatenate(earlier)) if earlier else b""
    return shapes, bytes(repeated), fall_of_entropy(past, record)


def _elsewhere(work: Work) -> Callable[[Task], list[Any]]:
    """`work` for another process, which gets this one's plug-ins and working directory."""
    return partial(_work_on, work, plugins.named(), Path.cwd())


def _work_on(work: Work, plugin_names: Sequence[str], directory: Path, task: Task) -> list[Any]:
    LISTENER.set(None)  # A forked process would write over its parent's line.
    if directory.is_dir():
        os.chdir(directory)
    with redirect_stdout(sys.stderr):  # What a plug-in prints must not get between the verdicts.
        plugins.load(plugin_names)
        return list(work(task))


def _in_processes(jobs: int, work: Work, tasks: Sequence[Task]) -> Iterator[list[Any] | None]:
    """A `Mapper` on a pool of processes.

    A dead worker breaks the whole pool, so the task that was due is then tried on its own.
    """
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    done, failures = 0, 0
    while done < len(tasks):
        pending = tasks[done : done + 1] if failures else tasks[done:]
        pool = ProcessPoolExecutor(min(jobs, len(pending)))
        try:
            for answer in pool.map(_elsewhere(work), pending):
                done, failures = done + 1, 0
                yield answer
        except BrokenProcessPool:
            failures += 1
        finally:
            pool.shutdown(cancel_futures=True)
        if failures == _TRIES:
            yield None
            done, failures = done + 1, 0


@contextmanager
def _ray_cluster(address: str) -> Iterator[ModuleType]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise BatchvizError('--ray needs Ray: in the checkout, run pip install ".[ray]".') from None
    with redirect_stdout(sys.stderr):  # Ray tells of dead workers on standard output.
        try:
            _connect(ray, address)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise BatchvizError(f"Cannot reach the Ray cluster: {error}") from None
        try:
            yield ray
        finally:
            ray.shutdown()


def _connect(ray: ModuleType, address: str) -> None:
    """Joins a cluster. If none is named or running, it starts one that stays on loopback."""
    quiet = {"include_dashboard": False, "log_to_driver": False, "logging_level": "error"}
    try:
        ray.init(address or "auto", **quiet)
    except ConnectionError:
        if address or os.environ.get("RAY_ADDRESS"):
            raise
        # Ray's only switch for this, despite its name; it read its own copy on import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        ray.init("local", **quiet)


def _on_ray(ray: ModuleType, work: Work, tasks: Sequence[Task]) -> Iterator[list[Any] | None]:
    """A `Mapper` on a Ray cluster."""
    function = _elsewhere(work)
    remote = ray.remote(max_retries=_TRIES)(lambda task: function(task))
    for result in [remote.remote(task) for task in tasks]:
        try:
            yield ray.get(result)
        except ray.exceptions.RayTaskError as error:
            raise BatchvizError(f"A Ray worker cannot run batchviz: {error.cause}") from None
        except ray.exceptions.RayError:
            yield None
