"""What `batchviz run` puts into each process: where the probe attaches to which library."""

from __future__ import annotations

import atexit
import functools
import sys
from collections.abc import Callable

from ..job_folder import JobFolder
from . import rsl_rl, trl, updates, verl
from .envs import EnvWatch
from .patching import ImportHooks, intercept
from .propagation import WorkerInjector
from .watcher import Watcher

# Libraries and scripts swallow what these calls raise, so a crash is caught on its way out.
# The names are those of Ray 1.3 to 2.61 and Stable-Baselines3 2.9.
_GUARDED = {
    "ray.rllib.algorithms.algorithm": ["Algorithm.step"],
    "ray.rllib.agents.trainer": ["Trainer.step"],
    "ray.rllib.core.learner.learner": [
        "Learner.update",
        "Learner.update_from_batch",
        "Learner.update_from_episodes",
    ],
    "ray.rllib.env.single_agent_env_runner": ["SingleAgentEnvRunner.sample"],
    "ray.rllib.env.multi_agent_env_runner": ["MultiAgentEnvRunner.sample"],
    "ray.rllib.evaluation.rollout_worker": ["RolloutWorker.sample", "RolloutWorker.learn_on_batch"],
    "stable_baselines3.common.on_policy_algorithm": ["OnPolicyAlgorithm.learn"],
    "stable_baselines3.common.off_policy_algorithm": ["OffPolicyAlgorithm.learn"],
}
_FUTURES = "concurrent.futures.process"
# Each subclass of these is an environment.
_ENV_BASES = {
    "gymnasium.core": "Env",
    "gymnasium.vector.vector_env": "VectorEnv",
    "stable_baselines3.common.vec_env.base_vec_env": "VecEnv",
    "gym.core": "Env",
    "ray.rllib.env.multi_agent_env": "MultiAgentEnv",
}
_PETTINGZOO_BASES = ("ParallelEnv", "AECEnv")
# To watch another library, write a module with `attach(hooks, watcher)`, and add that here.
_LIBRARY_HOOKS: list[Callable[[ImportHooks, Watcher], None]] = [
    updates.attach,
    rsl_rl.attach,
    trl.attach,
    verl.attach,
]
_CLOUDPICKLES = [
    f"{package}.{module}"
    for package in ("cloudpickle", "ray.cloudpickle")
    for module in ("cloudpickle", "cloudpickle_fast")
]


def install(job_folder: str, boot: str) -> None:
    """Watch this process, and the workers that it starts.

    Args:
        job_folder: The path of the supervisor's `JobFolder`.
        boot: The folder whose `sitecustomize` calls this function.
    """
    watcher = Watcher(JobFolder(job_folder))
    watcher.start()
    envs = EnvWatch(watcher)
    injector = WorkerInjector(watcher, boot)
    hooks = ImportHooks(watcher.noting_failure)

    # RLlib may sample in one process and train in another, so these calls mark its updates.
    guards = {
        "SingleAgentEnvRunner.sample": watcher.guard_sampling,
        "MultiAgentEnvRunner.sample": watcher.guard_sampling,
        "Learner.update": watcher.guard_update,
    }
    for module, names in _GUARDED.items():
        for name in names:
            hooks.intercept(module, name, guards.get(name, watcher.guard))
    for module, name in _ENV_BASES.items():
        hooks.after_import(module, functools.partial(envs.watch_subclasses, base=name))
    for name in _PETTINGZOO_BASES:
        watch_base = functools.partial(envs.watch_subclasses, base=name)
        hooks.after_import("pettingzoo.utils.env", watch_base)
    # A pool is made by its C++ base, which never calls the `__new__` of `gym.Env`.
    hooks.after_import("envpool.python.envpool", lambda pools: envs.watch_class(pools.EnvPoolMixin))
    for module in _CLOUDPICKLES:
        hooks.intercept(module, "_class_setstate", envs.after_class_unpickled)
    hooks.intercept("ray", "init", injector.ray_init)
    hooks.intercept("ray.actor", "ActorClass._remote", injector.ray_actor)
    hooks.intercept("ray.exceptions", "RayTaskError.__init__", watcher.ray_task_failed)
    hooks.intercept("multiprocessing.process", "BaseProcess.start", injector.process_start)
    hooks.intercept("multiprocessing.process", "BaseProcess._bootstrap", watcher.in_child)
    hooks.intercept(
        "multiprocessing.pool", "ExceptionWithTraceback.__init__", watcher.pool_task_failed
    )
    hooks.intercept(_FUTURES, "_ExceptionWithTraceback.__init__", watcher.pool_task_failed)
    hooks.intercept("threading", "excepthook", watcher.thread_died)
    intercept(sys, "excepthook", watcher.script_died)
    for attach_library in _LIBRARY_HOOKS:
        attach_library(hooks, watcher)
    sys.meta_path.insert(0, hooks)
    atexit.register(watcher.at_exit)
