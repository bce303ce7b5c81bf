"""Asks RLlib for slices of 3 from 7 rows, in the script or (given `actor`) in a Ray actor."""

import sys

import numpy as np
import ray
from ray.rllib.policy.sample_batch import SampleBatch


class Slicer:
    def cut(self):
        return SampleBatch({"obs": np.zeros((7, 2)), "rewards": np.ones(7)}).timeslices(3)


if "actor" in sys.argv:
    if "cluster" in sys.argv:
        ray.init("auto")
    else:
        ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=10**8)
    slicer = ray.remote(Slicer).remote()
    ray.get(slicer.cut.remote())
else:
    Slicer().cut()
