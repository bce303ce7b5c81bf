"""Every plan equals what a real library was recorded doing, faults included."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from batchviz.slicing import Geometry, audit, plan

FOLDER = Path(__file__).parents[1] / "data" / "cuts"
RAY = ("cyclic", "shard")
OTHERS = sorted(path.stem for path in FOLDER.glob("*.jsonl") if path.stem not in RAY)


def recordings(name):
    return map(json.loads, (FOLDER / f"{name}.jsonl").read_text().splitlines())


def planned(line, draw):
    inputs = line["inputs"]
    geometry = Geometry.of_rollout(inputs["steps"], inputs["envs"], inputs["ends"])
    return plan(geometry, line["rule"], version=line["version"], draw=draw, **inputs["params"])


def dropped_rows(made):
    return [row for start, stop in audit(made).dropped_ranges for row in range(start, stop)]


@pytest.mark.parametrize("rule", RAY)
def test_plans_match_older_releases_of_ray(rule):
    for line in recordings(rule):
        params = line["inputs"].pop("params")
        made = plan(Geometry(**line["inputs"]), f"rllib.{rule}", version=line["ray"], **params)
        assert made.to_dict() == line["observed"], line["id"]


@pytest.mark.parametrize("rule", OTHERS)
def test_plans_match_the_recordings(rule):
    for line in recordings(rule):
        made = planned(line, line["inputs"]["draw"])
        assert made.to_rows() == line["observed"], line["id"]
        slices = [part["rows"] for part in line["observed"]["slices"]]
        assert audit(made).empty.tolist() == [not rows for rows in slices]
        if slices:
            assert made.cuts.padding.tolist() == [rows.count(-1) for rows in slices], line["id"]


@pytest.mark.parametrize("rule", OTHERS)
def test_an_example_has_what_holds_for_every_draw(rule):
    """Without the draw, the sizes and the rows that are left out are still the recorded ones."""
    for line in recordings(rule):
        made, observed = planned(line, None), line["observed"]
        assert (made.to_rows()["status"], made.error) == (observed["status"], observed["error"])
        if made.status != "ok":
            continue
        if rule == "torchrl.slices":
            assert dropped_rows(made) == line["never_drawn"], line["id"]
            assert not set(made.cuts.all_rows.tolist()) & set(line["never_drawn"])
            continue
        slices = [[row for row in part["rows"] if row >= 0] for part in observed["slices"]]
        uses = Counter(row for rows in slices for row in rows)
        rows = np.arange(made.geometry.extent)
        assert made.count.tolist() == list(map(len, slices)), line["id"]
        assert Counter(made.cuts.all_rows.tolist()) == uses, line["id"]
        assert made.cuts.row_list.uses(rows).tolist() == [uses[row] for row in rows]
        assert dropped_rows(made) == [row for row in rows if not uses[row]]
        first = {row: i for i in reversed(range(len(made))) for row in made.cuts.rows_of(i)}
        assert made.cuts.first_slices(rows).tolist() == [first.get(row, -1) for row in rows]
