"""Initial states and sequences that differ in number."""

from collections.abc import Iterator

from batchviz.checks.base import Check, Finding, Needs, Severity
from batchviz.checks.places import subject_of
from batchviz.checks.subject import Subject
from batchviz.model import Counts, Role
from batchviz.model.words import counted


def run(subject: Subject) -> Iterator[Finding]:
    batch = subject.batch
    states = batch.having(Role.STATE_IN)
    if not states or not (batch.sequences or states[0].counts is Counts.ENVIRONMENTS):
        raise Needs("`seq_lens` and an initial state")
    wrong = [state for state in states if state.misfit and not state.map]
    if not wrong or not (misfit := wrong[0].misfit):
        return
    yield Finding(
        f"{subject_of(wrong, batch, 'has', 'have')} {counted(misfit.actual[0], 'initial state')} "
        f"for {counted(misfit.expected[0], 'sequence')}",
        "From the missing or extra one on, sequences start from another sequence's state.",
        "Store one state at the start of each sequence, and cut states and lengths together.",
        column=wrong[0].path,
        columns=tuple(state.path for state in wrong),
        unit="sequence",
        count=abs(misfit.surplus),
    )


CHECK = Check(
    "state-count",
    Severity.ERROR,
    fires="Initial states and sequences differ in number.",
    why="The recurrent layer fails on its hidden state's size or, after slicing, starts sequences "
    "from the wrong state.",
    fix="Store one state at the start of each sequence, and cut states and lengths together.",
    silent="Attention memory with one row per step.",
    follows=("seq-lens-mismatch",),
    run=run,
)
