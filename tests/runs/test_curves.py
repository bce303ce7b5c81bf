import numpy as np
import pytest

from batchviz.figures.trends import trend_charts
from batchviz.runs.curves import Point, RunCurves, gaps

T = np.arange(200)
NOISE = np.random.default_rng(0).normal(size=(3, len(T)))
TAKE_OFF = 1 / (1 + np.exp((60 - T) / 3))


def run_of(**trends):
    rows = [dict(zip(trends, row, strict=True)) for row in zip(*trends.values(), strict=True)]
    points = [
        Point(str(i), f"batch {i}", "", "", 1000 * i, {"": row}) for i, row in enumerate(rows)
    ]
    return RunCurves.of(points)


def breaks(**trends):
    return {curve.trend.key: curve.broken_point for curve in run_of(**trends).breakaways}


def test_learning_and_noise_are_not_marked():
    length = (20 + 480 * TAKE_OFF) * (1 + 0.15 * NOISE[0])
    ordinary = {
        "return": length,
        "length": length,
        "reward": np.where(T < 50, 0, TAKE_OFF),
        "entropy": 0.69 * np.exp(-T / 15) + 0.01 * NOISE[1],
        "explained": 0.9 * TAKE_OFF + 0.1 * NOISE[2],
        "value": 0.01 + 100 * TAKE_OFF,
        "scalar kl": 0.01 * np.exp(0.7 * NOISE[0]),
        "scalar lr": 3e-4 * (1 - T / 200),
        "scalar drift": NOISE[1].cumsum(),
    }
    assert breaks(**ordinary) == {}


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("return", np.where(T < 100, 200, 20) + 10 * NOISE[0]),
        ("return", np.interp(T, [99, 106], [400, 30])),
        ("return", np.interp(T, [99, 125], [400, 30])),
        ("return", np.where(T < 100, 4 * T * (1 + 0.15 * NOISE[0]), 20)),
        ("reward", np.where(T < 100, 1, 100) * (1 + 0.1 * NOISE[0])),
        ("entropy", (np.where(T < 100, 0.6, 0.01) + 0.005 * NOISE[0])[:101]),
        ("explained", np.where(T < 100, 0.85, -0.1) + 0.05 * NOISE[0]),
        ("value", 10 * 1.2 ** (T - 99).clip(0)),
        ("varying", np.where(T < 100, 64, 63)),
        ("scalar loss", [*NOISE[0, :100], None, None]),
    ],
    ids=[
        "drop",
        "slide",
        "slow slide",
        "noisy gains lost",
        "rescaled",
        "last batch",
        "critic",
        "blow-up",
        "dead sensor",
        "NaN",
    ],
)
def test_the_first_batch_of_a_break_is_marked(key, values):
    assert breaks(**{key: values}) == {key: 100}


def test_two_runs_are_apart_from_where_a_trend_parts():
    good = run_of(reward=TAKE_OFF + 0.02 * NOISE[0], entropy=0.6 + 0.02 * NOISE[1])
    bad = run_of(reward=TAKE_OFF * (T < 120) + 0.02 * NOISE[1], entropy=0.6 + 0.02 * NOISE[2])
    found = [(gap.curve.trend.key, gap.since) for gap in gaps(bad, good)]
    assert found == [("reward", 120_000), ("entropy", None)]


def test_a_lone_error_in_a_long_run_is_marked():
    points = list(run_of(value=np.arange(1000.0)).points)
    points[503] = points[503]._replace(severity="error")
    run = RunCurves.of(points)
    _, errors = trend_charts(run, [run.curves[0].trend])["data"][:2]
    assert (errors["name"], errors["x"]) == ("error", [503_000])


def test_a_long_curve_is_thinned_but_keeps_its_spike_and_its_ids():
    run = run_of(value=np.where(np.arange(5000) == 1234, 9.0, 1.0))
    line = trend_charts(run, [run.curves[0].trend])["data"][0]
    assert len(line["x"]) < 310
    spike = line["y"].index(9)
    assert (line["x"][spike], line["customdata"][spike]) == (1_234_000, "1234")
