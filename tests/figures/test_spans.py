"""Sorted ranges answer as a pass over all of them would."""

import numpy as np
import pytest

from batchviz.figures.column_lanes import Envelope
from batchviz.figures.spans import Spans, bin_edges, runs


@pytest.mark.parametrize("seed", range(40))
def test_overlapping_and_empty_ranges_are_found_in_any_window(seed):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 300, 25)
    stop = start + rng.choice([0, 1, 5, 60], 25)
    first = int(rng.integers(0, 250))
    window = first, first + int(rng.integers(1, 120))
    spans, edges = Spans(start, stop), bin_edges(window, 17)

    def touching(low, high):
        return [i for i in range(25) if start[i] < high and max(stop[i], start[i] + 1) > low]

    assert sorted(spans.within(window, 25).index) == touching(*window)
    assert spans.touching(edges).tolist() == [
        bool(touching(*edges[i : i + 2])) for i in range(len(edges) - 1)
    ]


def test_too_many_are_not_listed():
    assert Spans(range(100), range(1, 101)).within((0, 100), 99) is None


def test_neighbouring_bins_are_joined():
    joined = runs(np.array([True, True, False, True]), np.array([0, 10, 20, 30, 40]))
    assert (joined.start.tolist(), joined.stop.tolist()) == ([0, 30], [20, 40])


@pytest.mark.parametrize("window", [(0, 1_000_000), (123_000, 124_000), (999_000, 1_000_000)])
def test_a_curve_keeps_its_spikes_at_any_zoom(window):
    values = np.zeros(1_000_000, np.float32)
    values[[123_456, 999_999]], values[[123_457, 999_998]] = 7, np.nan
    low, high = Envelope(values).extremes(bin_edges(window, 300))
    assert (np.nanmin(low), np.nanmax(high)) == (0, 7)
