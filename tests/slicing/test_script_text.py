"""The text of the reproduction scripts. `tests/peers/test_script.py` runs them on RLlib."""

import ast
import random

import pytest

from batchviz.report.script import reproduction_script
from batchviz.slicing import RULES, Geometry, plan
from tests.slicing.geometries import odd, parameters


@pytest.mark.parametrize("rule", RULES)
def test_each_of_rllibs_rules_has_a_script_that_an_old_python_can_read(rule):
    for seed in range(20):
        rng = random.Random(seed)
        geometry = odd(rng).replace(nested=[])
        script = reproduction_script(plan(geometry, rule, **parameters(rng, rule, geometry)))
        if rule.startswith("rllib."):
            assert ast.parse(script, feature_version=(3, 7)).body
        else:
            assert script is None


def test_column_names_stay_text():
    name = "a'\"\n{size} print(1) # \x1b[31m" * 9
    script = reproduction_script(plan(Geometry(rows={name: 4}), "rllib.shard", num_shards=2))
    (rows,) = (n for n in ast.parse(script).body if ast.unparse(n).startswith("rows ="))
    assert ast.literal_eval(rows.value) == {name: 4}
    assert "\x1b" not in script


def test_ten_million_regular_steps_make_a_short_script():
    geometry = Geometry.of_lengths([20] * 500_000 + [7])
    script = reproduction_script(plan(geometry, "rllib.timeslices", size=128))
    assert "seq_lens = np.repeat([20, 7], [500000, 1])" in script
    assert len(script.splitlines()) < 50
