"""Small batches with one known fault each, and healthy look-alikes."""

import json

import pytest

from tests.conftest import DATA

CASES = json.loads((DATA / "faults/manifest.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_case(case, command):
    _, output = command("check", DATA / "faults" / case["file"], "--json", *case["args"])
    (batch,) = output["files"][0]["batches"]
    alarms = [finding for finding in batch["findings"] if finding["severity"] != "note"]

    if (expected := case["expect"]) is None:
        assert alarms == []
        return
    (finding,) = alarms
    assert finding["code"] == expected["code"]
    assert expected["column"] in (None, finding["column"])
    assert expected["where"] in (None, *finding["where"][:1])
    assert finding["hint"]
