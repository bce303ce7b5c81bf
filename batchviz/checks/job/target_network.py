"""A target network that does not trail the network of which it is a copy."""

import re
from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.job.facts import TOPIC, Facts, audit_of
from batchviz.model.words import code, counted, listed

_TARGET = re.compile(r"targ|tgt", re.IGNORECASE)
_FIXED = re.compile(r"frozen|fixed|teacher|prior|ref(erence)?(\b|_)|behav|init", re.IGNORECASE)
# A copy may be renewed rarely. It is judged after so many losses if the job has ended, and else
# after several times the longest usual period, which is Atari's 10,000.
_FEWEST_LOSSES, _LONGEST_PERIOD = 200, 50_000
# Polyak averaging takes a few hundredths at most. This much is `1 - tau`, and 1 is a plain copy.
_MOST_TAU, _PLAIN_COPY = 0.8, 0.99999
# The two shares are fitted to float32 weights.
_FIT_ERROR = 2e-4


def run(context: CheckContext) -> Iterator[Finding]:
    audit = audit_of(context)
    if not audit.get("training") or not audit.get("has_td_target"):
        raise NotApplicable("a TD target")
    return findings(audit)


def findings(audit: Facts) -> Iterator[Finding]:
    """Yield the faults in the facts of an audit."""
    if not audit.get("has_td_target"):
        return
    training = audit["training"]
    outside = [each for each in training["networks"] if each["optimizer"] is None]
    copies = [each for each in outside if each["is_copy"] and not _FIXED.search(each["name"])]
    named = [each for each in outside if _TARGET.search(each["name"]) and each["has_matrix"]]
    yield from _of_shares([each for each in copies if each["shares"]])
    for first, second in () if named or copies else training["aliases"]:
        if bool(_TARGET.search(first)) != bool(_TARGET.search(second)):
            yield Finding(
                "The target network is the trained network itself",
                f"{code(first)} and {code(second)} are one tensor.",
                "Make the target with `copy.deepcopy`.",
            )
            break
    if any(each["has_changed"] for each in named) and not any(
        e["is_called"] for e in named + copies
    ):
        yield Finding(
            "The target network is updated, but never used",
            f"No loss has called {_names(named)}.",
            "Compute the TD target with it.",
            severity=Severity.WARNING,
        )
    if not copies and not any(each["has_changed"] for each in outside):
        copies = named
    stuck = [each for each in copies if each["is_called"] and not each["has_changed"]]
    is_ended = training["is_over"] and not training["is_of_library"]
    if stuck and training["losses"] >= (_FEWEST_LOSSES if is_ended else _LONGEST_PERIOD):
        yield Finding(
            "The target network is never updated",
            f"After {counted(training['losses'], 'loss')}, nothing in {_names(stuck)} has changed.",
            "Copy or blend the trained weights into it, in place and in that direction.",
            severity=Severity.WARNING,
        )


def _of_shares(copies: list[Facts]) -> Iterator[Finding]:
    """Yield a finding on the first copy whose updates are no small step towards the original."""
    for each in copies:
        kept, taken, is_every_step = each["shares"]
        detail = (
            f"Each update sets {code(each['name'])} to {round(kept, 4):g} of itself plus "
            f"{round(taken, 4):g} of the trained network."
        )
        hint = "Write it as `target = (1 - tau) * target + tau * online`, with a small tau."
        if abs(kept + taken - 1) > _FIT_ERROR:
            yield Finding("The target network's update is no average", detail, hint)
        elif _MOST_TAU < taken < _PLAIN_COPY:
            yield Finding("The target network's update has tau and 1 - tau swapped", detail, hint)
        elif taken >= _PLAIN_COPY and is_every_step:
            yield Finding(
                "The target network is copied after every step",
                f"So {code(each['name'])} never differs from the trained network.",
                "Copy it every few hundred steps, or blend it with a small tau.",
                severity=Severity.WARNING,
            )
        else:
            continue
        return


def _names(networks: list[Facts]) -> str:
    return listed(code(network["name"]) for network in networks)


CHECK = Check(
    "target-network",
    Severity.ERROR,
    fires="Under `batchviz run`, a target network shares its weights with the trained one, or its "
    "Polyak update is reversed or no average. It is a warning if the target is never updated, "
    "never used, or copied after every step.",
    why="The TD target then chases the prediction, or stays at its random start.",
    fix="Start from a deep copy, and move it a little towards the trained network after each step.",
    silent="Hard updates at any period, reference and prior networks, and training with no target "
    "network at all.",
    follows=("no-update",),
    topic=TOPIC,
    safe_titles=True,
    run=run,
)
