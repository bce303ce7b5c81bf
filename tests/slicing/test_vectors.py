"""Every plan equals what the real RLlib was recorded doing."""

import json
from pathlib import Path

import pytest

from batchviz.slicing import RULES, Geometry, audit, plan

FOLDER = Path(__file__).parents[1] / "data" / "slicing"
RECORDED = [name for name, rule in RULES.items() if rule.follows_ray]


def replay(rule):
    for line in (FOLDER / f"{rule.removeprefix('rllib.')}.jsonl").read_text().splitlines():
        vector = json.loads(line)
        params = vector["inputs"].pop("params")
        yield vector, plan(Geometry(**vector["inputs"]), rule, version=vector["ray"], **params)


def rows_in(runs):
    return sum(stop - (start or 0) for start, stop in runs or [])


def test_every_file_has_a_rule():
    assert {f"rllib.{path.stem}" for path in FOLDER.glob("*.jsonl")} == set(RECORDED)


@pytest.mark.parametrize("rule", RECORDED)
def test_plans_match_the_recordings(rule):
    for vector, made in replay(rule):
        assert json.loads(json.dumps(made.to_dict())) == vector["observed"], vector["id"]
        assert (made.reason is None) == (made.status == "ok")


@pytest.mark.parametrize("rule", RECORDED)
def test_arrays_and_empty_slices_match_the_recordings(rule):
    for vector, made in replay(rule):
        slices = vector["observed"]["slices"]
        for column in made.geometry.rows:
            assert made.rows(column).tolist() == [rows_in(s["rows"][column]) for s in slices]
        empty = [not all(s["rows"].values()) or s["state"] == [] for s in slices]
        assert audit(made).empty.tolist() == empty, vector["id"]
        assert (audit(made).cause > 0).tolist() == empty, vector["id"]
