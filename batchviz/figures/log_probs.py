"""The trainer's log-probs against the engine's: token by token, by position, and by shift."""

from dataclasses import dataclass

import numpy as np

from batchviz.figures import style
from batchviz.figures.style import Figure
from batchviz.model.caching import weak_cache
from batchviz.model.tokens.block import at, count_true
from batchviz.model.tokens.log_probs import (
    SHIFTS,
    Pair,
    differences,
    pair_of,
    sampled_pairs,
    typical,
)
from batchviz.model.tokens.responses import Responses

_HEIGHT = 230
# Enough points to show the cloud's shape, and few enough to draw at once.
_POINTS = 1200
_POSITION_BINS = 64
# A shift shows in any response, so a few blocks are enough for it.
_BLOCKS_SHIFTED = 4
_WORST = 8


@dataclass(frozen=True)
class LogProbFigures:
    """The three pictures, and the response, token and difference of the widest gaps."""

    pair: Pair
    scatter: Figure
    by_position: Figure
    by_shift: Figure
    worst: list[tuple[int, int, float]]


@weak_cache
def log_prob_figures(responses: Responses) -> LogProbFigures | None:
    """Return the pictures, if the batch has both kinds of log-probs and a token in the loss."""
    pair = pair_of(responses)
    if pair is None or not responses.batch.steps:
        return None
    width = int(responses.last_trained.max()) + 1
    sums, counts = np.zeros(width), np.zeros(width)
    worst: list[tuple[int, int, float]] = []
    for block in responses.blocks:
        gaps, known = (table[:, :width] for table in differences(block, pair))
        sizes = abs(gaps)
        sums[: gaps.shape[1]] += sizes.sum(axis=0)
        counts[: gaps.shape[1]] += known.sum(axis=0)
        tokens = sizes.argmax(axis=1)
        numbers = range(block.responses.start, block.responses.stop)
        worst += zip(numbers, tokens.tolist(), at(gaps, tokens).tolist(), strict=True)
    worst = sorted((each for each in worst if each[2]), key=lambda each: -abs(each[2]))[:_WORST]
    by_position, by_shift = _by_position(sums, counts), _by_shift(responses, pair)
    return LogProbFigures(pair, _scatter(responses, pair), by_position, by_shift, worst)


def _scatter(responses: Responses, pair: Pair) -> Figure:
    engine, trainer = sampled_pairs(responses, pair, _POINTS)
    ends = style.numbers(np.array([min(engine.min(initial=0), trainer.min(initial=0)), 0]))
    line = {"color": style.GREY, "width": 1}
    traces = [
        {
            "type": "scatter",
            "mode": "lines",
            "x": ends,
            "y": ends,
            "line": line,
            "hoverinfo": "skip",
        },
        {
            "type": "scatter",
            "mode": "markers",
            "x": style.numbers(engine),
            "y": style.numbers(trainer),
            "marker": {"color": style.BLUE, "size": 4, "opacity": 0.55},
            "hovertemplate": "engine %{x:.3f}, trainer %{y:.3f}<extra></extra>",
        },
    ]
    return _figure(traces, "The trainer's log-prob against the engine's", "engine", "trainer")


def _by_position(sums: np.ndarray, counts: np.ndarray) -> Figure:
    starts = np.arange(0, len(sums), -(-len(sums) // _POSITION_BINS))
    with np.errstate(all="ignore"):
        means = np.add.reduceat(sums, starts) / np.add.reduceat(counts, starts)
    return _figure([_bars(starts, means, "token")], "The gap by position", "token", "mean gap")


def _by_shift(responses: Responses, pair: Pair) -> Figure:
    means = []
    for shift in SHIFTS:
        tables = [differences(block, pair, shift) for block in responses.blocks[:_BLOCKS_SHIFTED]]
        with np.errstate(all="ignore"):
            own = np.concatenate([abs(gaps).sum(axis=1) / count_true(on) for gaps, on in tables])
        means.append(typical(own))
    bars = _bars(np.array(SHIFTS), np.array(means, float), "shift")
    bars |= {"texttemplate": "%{y:.3f}", "textposition": "outside", "cliponaxis": False}
    return _figure([bars], "The gap at each shift", "shift in tokens", "median gap")


def _bars(x: np.ndarray, y: np.ndarray, noun: str) -> style.Trace:
    return {
        "type": "bar",
        "x": x.tolist(),
        "y": style.numbers(y),
        "marker": {"color": style.MID_BLUE},
        "hovertemplate": noun + " %{x}: %{y:.3f}<extra></extra>",
    }


def _figure(traces: list[style.Trace], label: str, x: str, y: str) -> Figure:
    title = {"standoff": 6, "font": {"size": 12}}
    return style.figure(
        traces,
        _HEIGHT,
        label,
        margin={"l": 58, "r": 8, "t": 18, "b": 40},
        xaxis=style.axis(title=title | {"text": x}),
        yaxis=style.axis(title=title | {"text": y}, showgrid=True),
    )
