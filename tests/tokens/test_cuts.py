"""The rules for verl and TRL cut as those libraries were recorded to."""

import gzip
import json

import pytest

import batchviz
from batchviz.slicing import Failure, Geometry, plan
from batchviz.slicing.rules.verl.balancing import balanced, workloads
from tests.tokens.batches import TOKENS, alarms, finding, grpo


def recordings(name):
    return json.loads(gzip.decompress((TOKENS / f"cuts/{name}.json.gz").read_bytes()))["vectors"]


def geometry(lengths):
    return Geometry(lengths, {"input_ids": len(lengths)}, layout="BT")


def pieces(made):
    cut = made.to_rows()
    return cut["error"] or [each["rows"] for each in cut["slices"]]


def as_verl(call, given, version):
    batch = geometry(given.get("lengths") or [1] * given["n"])
    unbalanced = {"version": version, "balance_batch": False}
    if call == "DataProto.chunk":
        return pieces(plan(batch, "verl.chunk", ranks=given["k"]))
    if call == "DataProto.split":
        return pieces(plan(batch, "fixed", size=given["size"]))
    if call == "DataProto.make_iterator":
        size = given["size"]
        return pieces(
            plan(batch, "verl.static", micro_batch_size=size, mini_batch_size=size, **unbalanced)
        )
    if call == "pad_dataproto_to_divisor":
        chunks = pieces(plan(batch, "verl.chunk", ranks=given["k"], pad=True))
        return [[row for chunk in chunks for row in chunk]]
    if call.startswith("get_seqlen_balanced_partitions"):
        try:
            parts = balanced(workloads(given["lengths"]), given["k"], "True" in call)
        except Failure as failure:
            return failure.error
        return list(map(list, parts))
    cap = {"max_token_len": given["max_token_len"]}
    if call == "rearrange_micro_batches":
        step = given.get("num_batches_divided_by")
        return pieces(plan(batch, "verl.dynamic", divided_by=step, **cap, **unbalanced))
    # The recording balances as 0.10 does in either version, and cuts each rank on its own.
    shares = balanced(workloads(given["lengths"]), given["dp_size"], equal_size=True)
    order = [row for share in shares for row in share]
    batch = geometry([given["lengths"][row] for row in order])
    made = plan(batch, "verl.dynamic", ranks=given["dp_size"], sync=False, **cap, **unbalanced)
    by_rank = [[] for _ in shares]
    for rank, rows in zip(made.cuts.levels["rank"], pieces(made), strict=True):
        by_rank[rank].append([order[row] for row in rows])
    return by_rank


@pytest.mark.parametrize("version", ["0.7.1", "0.10.0"])
def test_verl(version):
    for each in recordings(f"verl_{version}"):
        expected = each.get("raises") or each["pieces"]
        assert as_verl(each["call"], each["input"], version) == expected, each


def test_trl():
    for each in recordings("trl_1.21.0"):
        batch = geometry([1] * each["input"]["n"])
        if each["call"] == "split_tensor_dict":
            settings = {"steps_per_generation": each["input"]["k"], "shuffle": False}
        else:
            settings = {"steps_per_generation": 1, "draw": each["pieces"][0]}
        assert pieces(plan(batch, "trl.generation", **settings)) == each["pieces"], each


def test_ranks_that_count_for_themselves_wait_for_ever():
    # Balanced, rank 0 gets 60 + 3 + 3 tokens and needs two micro-batches; rank 1 fits in one.
    lengths = [60, 20, 20, 20, 3, 3]
    batch = {"input_ids": [[7] * length for length in lengths]}
    settings = {"rule": "verl.dynamic", "size": 64, "num_shards": 2}
    assert alarms(batch, **settings) == []
    uneven = finding(batch, "uneven-ranks", params={"sync": False}, **settings)
    assert uneven.title == "Rank 0 will wait for ever on rank 1"
    assert "works" in uneven.hint


def test_verl_fills_the_batch_up_to_whole_minibatches():
    settings = {"rule": "verl.static", "size": 4, "num_shards": 2}
    result = batchviz.check(grpo(), params={"mini_batch_size": 16}, **settings).worst
    assert result.is_healthy
    assert sorted(result.plan.cuts.all_rows) == list(range(32))
    assert result.plan.cuts.place(7) == {"minibatch": 1, "rank": 1, "micro-batch": 1}


def test_trl_drops_what_does_not_divide():
    dropped = finding(grpo(), "dropped-rows", rule="trl.generation", size=7)
    assert dropped.title.startswith("3 of 24 responses")
    assert alarms(grpo(), rule="trl.generation", size=25) == ["empty-slice"]


def test_slimes_cut_is_read_from_its_dump():
    made = batchviz.check(TOKENS / "slime_train.pt.gz").worst.plan
    assert made.origin == "observed"
    assert made.cuts.levels["rank"].tolist() == [0, 0, 0, 1, 1, 1]
    assert pieces(made)[1] == [9, 10, 11, 12, 13]
