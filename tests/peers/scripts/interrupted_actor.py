"""Sets a runtime environment by `hook` or `job_config`, and presses Ctrl-C as an actor learns."""

import os
import signal
import sys
import time

import numpy as np
import ray
from ray.job_config import JobConfig


def hook(runtime_env):
    return {"env_vars": {"MINE": "1"}}


@ray.remote
class Learner:
    def describe(self):
        path = "its path" if "/its/path" in sys.path else "no path"
        return f"the actor has MINE={os.environ.get('MINE')} and {path}"

    def learn(self, supervisor):
        self.update({"obs": np.zeros((9, 2)), "rewards": np.ones(9)}, supervisor)

    def update(self, batch, supervisor):
        os.kill(supervisor, signal.SIGINT)
        time.sleep(60)


options = {"num_cpus": 1, "include_dashboard": False, "object_store_memory": 10**8}
if "hook" in sys.argv:
    os.environ["RAY_RUNTIME_ENV_HOOK"] = "__main__.hook"
else:
    options["job_config"] = JobConfig(runtime_env=hook(None))
ray.init("local", **options)
learner = Learner.options(runtime_env={"env_vars": {"PYTHONPATH": "/its/path"}}).remote()
print(ray.get(learner.describe.remote()))
ray.get(learner.learn.remote(os.getppid()))
