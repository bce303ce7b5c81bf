"""Tokens in the loss that the policy never sampled, such as a tool's reply."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.evidence import MOST_POINTS, Evidence
from batchviz.checks.tokens.marks import Marks, responses_of
from batchviz.model import Column, Role
from batchviz.model.tokens.block import Block, count_true
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code

# An engine may round a certain token's log-prob to 0. A tool's reply, with its template, is longer.
SHORTEST_REPLY = 4
# The trainer finds such certain tokens likely too. Below this mean it plainly did not write them.
_UNLIKELY = -0.5
_TOKENS_AROUND = 8
_HINT = "Give the tokens of tool replies and of the chat template a 0 in the loss mask."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields one finding, by the policy's versions or else by the engine's log-probs."""
    responses = responses_of(context)
    versions = responses.per_token(Role.VERSION)
    engine = responses.per_token(Role.ROLLOUT_LOG_PROB)
    mask = responses.per_token(Role.TOOL_MASK, Role.MASK) or responses.ids
    if not (versions or engine) or mask is None:
        raise NotApplicable("the engine's log-probs")
    if versions and (marks := _without_version(responses, versions)):
        yield marks.finding(
            _title(mask, marks),
            f"{code(versions.path)} is negative there, so no version of the policy sampled them.",
            _HINT,
            mask,
        )
    elif engine:
        yield from _by_log_probs(responses, engine, mask)


def _title(mask: Column, marks: Marks) -> str:
    return f"{code(mask.path)} trains on tokens that the policy did not write {marks.place}"


def _without_version(responses: Responses, versions: Column) -> Marks:
    """The trained tokens whose version is negative, if the batch records versions at all."""
    is_recorded = responses.measure(lambda b: ((b.read(versions) >= 0) & b.trained).any(axis=1))
    marks = Marks.of(responses, lambda b: (b.read(versions) < 0) & b.trained & b.attended)
    return marks.only(is_recorded)


def _by_log_probs(responses: Responses, engine: Column, mask: Column) -> Iterator[Finding]:
    trainer = responses.per_token(Role.LOG_PROB, Role.REFERENCE_LOG_PROB)

    def unsampled(block: Block) -> np.ndarray:
        log_probs = block.read_floats(engine)
        is_zero = (log_probs == 0) & block.trained & block.attended
        runs = _long_runs(is_zero)
        if not runs.any():
            return runs
        # A response with zeros alone was not sampled by this engine at all, as a demonstration.
        runs &= (count_true(is_zero) < count_true(block.trained))[:, None]
        return _unlikely_runs(runs, block.read_floats(trainer)) if trainer else runs

    marks = Marks.of(responses, unsampled)
    if not marks:
        return
    detail = f"{code(engine.path)} is exactly 0 there, as trainers fill it in for a tool's reply"
    if trainer:
        yield marks.finding(
            _title(mask, marks),
            f"{detail}, while {code(trainer.path)} finds those tokens unlikely.",
            _HINT,
            mask,
            evidence=_evidence(responses, marks, engine, trainer),
        )
    elif not _rounds_to_zero(responses, engine):
        detail += ". Without the trainer's log-probs, they could also be certain tokens."
        yield marks.finding(_title(mask, marks), detail, _HINT, mask, severity=Severity.WARNING)


def _long_runs(table: np.ndarray) -> np.ndarray:
    """The table with only its runs of at least `SHORTEST_REPLY` tokens on."""
    windows = table.shape[1] - SHORTEST_REPLY + 1
    runs = np.zeros_like(table)
    if windows <= 0 or not table.any():
        return runs
    begins = np.all([table[:, k : k + windows] for k in range(SHORTEST_REPLY)], axis=0)
    for k in range(SHORTEST_REPLY):
        runs[:, k : k + windows] |= begins
    return runs


def _unlikely_runs(runs: np.ndarray, log_probs: np.ndarray) -> np.ndarray:
    """Those of the runs in which the mean of `log_probs` is below `_UNLIKELY`."""
    begins = np.diff(runs, axis=1, prepend=False)[runs]
    run_of = np.cumsum(begins) - 1
    means = np.bincount(run_of, log_probs[runs]) / np.bincount(run_of)
    unlikely = np.zeros_like(runs)
    unlikely[runs] = (means < _UNLIKELY)[run_of]
    return unlikely


def _rounds_to_zero(responses: Responses, engine: Column) -> bool:
    """Whether the engine gives certain tokens a 0: then most of its runs of zeros are short."""

    def run_counts(block: Block) -> np.ndarray:
        is_zero = (block.read_floats(engine) == 0) & block.trained
        tables = (is_zero, _long_runs(is_zero))
        return np.stack([count_true(np.diff(t, axis=1, prepend=False) & t) for t in tables], axis=1)

    runs, long_runs = responses.measure(run_counts).sum(axis=0)
    return bool(2 * long_runs < runs)


def _evidence(responses: Responses, marks: Marks, engine: Column, trainer: Column) -> Evidence:
    (response, first), stop = marks.first, int(marks.tokens[0, 1])
    end = min(stop + _TOKENS_AROUND, int(responses.lengths[response]))
    shown = range(max(first - _TOKENS_AROUND, 0), end)[:MOST_POINTS]
    block = responses.block_of(response)
    curves = {code(column.path): block.read(column, shown)[0] for column in (trainer, engine)}
    is_reply = (block.read(engine, shown)[0] == 0) & np.isin(shown, range(first, stop))
    faults = np.array(shown)[is_reply]
    return Evidence.of(f"Log-probs in response {response:,}", "token", shown, curves, faults=faults)


CHECK = Check(
    "tool-in-loss",
    Severity.ERROR,
    fires="Four or more tokens in a row are in the loss although the engine's log-prob is exactly "
    "0 and the trainer's averages below -0.5; or a token in the loss has a negative version.",
    why="The model learns to write the tool's replies itself, and their ratios are meaningless.",
    fix=_HINT,
    silent="Certain tokens, which the trainer finds likely too. Without the trainer's log-probs it "
    "is a warning, unless the engine often gives single tokens a 0.",
    follows=("trained-past-eos", "mask-mismatch", "column-length", "misaligned-column"),
    topic="masks",
    safe_titles=True,
    run=run,
)
