"""`batchviz check --ray`, on a real cluster."""

import numpy as np

from tests import synthetic
from tests.peers.launching import BATCHVIZ, launch, train


def test_two_nodes_give_a_plain_runs_output_though_a_worker_is_killed(tmp_path):
    (shards := tmp_path / "shards").mkdir()
    for index in range(200):
        table = synthetic.flat(synthetic.rollout(index))
        table["rewards"][index % 100] *= np.nan if index % 40 == 0 else 1
        np.savez(shards / f"shard_{index}.npz", **table)
    (shards / "shard_77.npz").write_bytes((shards / "shard_77.npz").read_bytes()[:500])

    plain = launch([*BATCHVIZ, "check", "shards", "--json"], tmp_path)
    on_ray = train(tmp_path, "check_on_cluster.py", "shards")

    assert "killed a worker: True" in on_ray.stderr
    assert (on_ray.returncode, on_ray.stdout) == (2, plain.stdout)
