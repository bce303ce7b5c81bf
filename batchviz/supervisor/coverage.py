"""The lines of the summary that say what `batchviz run` watched, and what it could not."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from batchviz.model.words import counted, listed
from batchviz.probe.job_folder import ProcessStatus

# The summary should fit on a screen, so each kind of line is limited to the commonest few.
_MOST_LINES = 5
# Characters of a command line: enough to know the process by.
_LONGEST_COMMAND = 100


def steps_checked(statuses: list[ProcessStatus]) -> int:
    """Return how many steps of environments were checked, in all processes."""
    return _total(status.steps for status in statuses).total()


def watched(
    statuses: list[ProcessStatus], has_bad_step: bool = False, has_records: bool = False
) -> Iterator[str]:
    """Yield lines on which processes and environments were watched.

    Args:
        has_bad_step: Whether an environment returned something bad, which `reset` may have done.
        has_records: Whether a library's hook has recorded batches, for which no env is needed.
    """
    if not statuses:
        return
    kinds = Counter(status.kind for status in statuses)
    scripts = kinds.pop("script", 0)
    names = ["the script"] if scripts else []
    names += [counted(count, kind) for kind, count in sorted(kinds.items())]
    if scripts > 1:
        names.append(counted(scripts - 1, "other Python process"))
    yield f"Watched {listed(names)}."
    steps = _total(status.steps for status in statuses)
    for env, count in sorted(steps.items()):
        processes = sum(env in status.steps for status in statuses)
        yield f"Watched {counted(count, 'step')} of {env}, in {counted(processes, 'process')}."
    if not steps and has_bad_step:
        yield "Watched an environment's `reset`; none got as far as a step."
    elif not steps and not has_records:
        yield "No Gymnasium, gym, Stable-Baselines3 or RLlib environment was stepped."


def raised(statuses: list[ProcessStatus]) -> Iterator[str]:
    """Yield lines on the exceptions that workers raised, which Ray may have hidden."""
    in_workers = _total(status.errors for status in statuses if status.kind != "script")
    for headline, count in in_workers.most_common(_MOST_LINES):
        yield f"Raised in a worker, {counted(count, 'time')}: {headline}"
    everywhere = _total(status.errors for status in statuses)
    if any(headline.startswith("ModuleNotFoundError") for headline in everywhere):
        yield "If the script has an environment of its own, name its interpreter with --python."


def failed(statuses: list[ProcessStatus]) -> Iterator[str]:
    """Yield lines on what went wrong inside the probe."""
    failures = Counter(failure for status in statuses for failure in status.failures)
    for failure, count in failures.most_common(_MOST_LINES):
        yield f"The probe failed in {counted(count, 'process')}: {failure}"


def missed(statuses: list[ProcessStatus], pythons: dict[int, str], host: str) -> Iterator[str]:
    """Yield lines on the processes and nodes that the probe did not reach.

    Args:
        statuses: Those of the processes that it reached.
        pythons: By process id, the command line of each Python in the job on this host.
        host: This host's name.
    """
    if not statuses:
        yield "Could not reach the script: it needs Python 3.7 or later, without -E, -I or -S."
        return
    reached = {status.pid for status in statuses if status.host == host}
    unreached = Counter(
        command[:_LONGEST_COMMAND] for pid, command in pythons.items() if pid not in reached
    )
    for command, count in unreached.most_common(_MOST_LINES):
        yield f"Could not reach {counted(count, 'process')}: {command}"
    nodes = {node for status in statuses for node in status.ray_nodes}
    with_workers = {status.host for status in statuses if status.kind == "Ray worker"}
    for node in sorted(nodes - with_workers):
        yield (
            f"Reached no Ray worker on {node}. "
            "It must see batchviz and the workspace at the same paths as this machine."
        )


def _total(counts: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return total
