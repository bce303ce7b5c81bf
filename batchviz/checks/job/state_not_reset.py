"""A recurrent policy that acts on the state which the episode before has left."""

from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.job.facts import TOPIC, at, audit_of
from batchviz.model.describe import sentences
from batchviz.model.words import counted

# An end or two may be those of a library's check of the env.
_FEWEST_ENDS = 3


def run(context: CheckContext) -> Iterator[Finding]:
    state = audit_of(context).get("recurrent")
    if not state:
        raise NotApplicable("a recurrent policy's first rollout")
    if state["ends"] >= _FEWEST_ENDS and not state["restarts"]:
        detail = f"It was carried on past all of {counted(state['ends'], 'episode end')}."
        yield Finding(
            "The recurrent state is never reset between episodes",
            sentences(detail, at(state["place"], "The layer is called at")),
            "Zero each env's state when its episode ends.",
        )


CHECK = Check(
    "state-not-reset",
    Severity.WARNING,
    fires="Under `batchviz run`, a recurrent layer is never given its initial state again in the "
    "first rollout, although episodes end.",
    why="The policy acts on what happened in another episode.",
    fix="Zero the state at each episode's start, in the rollout and in the update.",
    silent="A learned initial state.",
    follows=("state-carry",),
    topic=TOPIC,
    safe_titles=True,
    run=run,
)
