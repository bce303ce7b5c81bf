"""A script cannot tell that it runs under `batchviz run`."""

import subprocess

import pytest

from tests.supervisor.jobs import GYM, MARKET, finish, python, saved

# How `f_locals` and `inspect` work differs between these.
on_each_python = pytest.mark.parametrize("version", ["3.7", "3.11", "3.12", "3.13"])

# A batch that needs no NumPy, and a wait that lasts until the probe has read the stack.
STUCK = """
import glob, sys, time, weakref

class SampleBatch(dict): pass

batch = SampleBatch(obs=[[0.0], [1.0]], rewards=[1.0, 1.0])

def wait():
    while not glob.glob("my ws/inbox/*/*"):
        time.sleep(0.05)
"""


@on_each_python
def test_a_search_for_a_hang_keeps_no_variable_alive(start, tmp_path, version):
    script = f"""{STUCK}
def learn(batch):
    log, big = open("log.txt", "w"), SampleBatch()
    log.write("flushed")
    alive = weakref.ref(big)
    wait()
    del log
    big = None
    print(alive(), open("log.txt").read(), len(batch))

def configure(batch):
    config = locals()
    later = learn(batch)
    print(sorted(config))

configure(batch)
"""
    status, out, err = finish(start(script, "--hang-after", "0.1", "--python", python(version)))
    assert (status, out) == (0, "None flushed 2\n['batch']\n"), err
    assert [each.batches[0].context["event"] for each in saved(tmp_path)] == ["hang"]


def test_a_search_after_a_caught_crash_keeps_no_variable_alive(start):
    script = f"""{STUCK}
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

def main():
    big = SampleBatch(batch)
    alive = weakref.ref(big)
    try:
        OnPolicyAlgorithm().learn()
    except ZeroDivisionError:
        pass
    del big
    print(alive())

main()
"""
    assert finish(start(script, files=SB3))[:2] == (0, "None\n")


@pytest.mark.parametrize("hook", ["settrace", "setprofile"])
def test_a_script_with_a_tracer_loses_no_variable(start, hook):
    script = f"""{STUCK}
def tracer(frame, event, arg):
    if frame.f_code.co_name == "learn":
        time.sleep(0.3)


def learn(batch):
    kept = "kept"
    for _ in range(2):
        len(batch)
    print(kept)

sys.{hook}(tracer)
learn(batch)
"""
    assert finish(start(script, "--hang-after", "0.1"))[:2] == (0, "kept\n")


SB3 = {
    "stable_baselines3/__init__.py": "",
    "stable_baselines3/common/__init__.py": "",
    "stable_baselines3/common/on_policy_algorithm.py": """
        class OnPolicyAlgorithm:
            def learn(self, steps: int = 1, *, callback=None):
                "Train."
                return 1 / 0
    """,
}
INSPECTING = """
import inspect, multiprocessing, pickle, gym
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

class Base(gym.Env):
    def __init__(self, size, *, mode="fast"): pass

    def reset(self, seed: int = 0, *, options=None) -> list:
        "Start again."
        return [0.0]

    def step(self, action): return [0.0], 1.0, False, {}

class Derived(Base): pass

class Bare(gym.Env): pass

env = Derived(1)
env.reset()
functions = [OnPolicyAlgorithm.learn, multiprocessing.Process.start, Base.step]
for each in [env.reset, env.step, OnPolicyAlgorithm().learn, *functions]:
    print(inspect.getfullargspec(each), inspect.signature(each), inspect.getsource(each))
    print(each.__name__, each.__qualname__, each.__module__, each.__doc__, inspect.ismethod(each))
    print(pickle.dumps(each))
for cls in (Base, Derived, Bare):
    print(inspect.signature(cls), inspect.getfullargspec(cls).kwonlyargs)
print(env.reset.__code__.co_varnames, env.reset.__defaults__, env.reset == env.reset)
try:
    Bare(1)
except TypeError as error:
    print(error)
"""


@on_each_python
def test_what_is_patched_looks_and_pickles_as_before(start, tmp_path, version):
    interpreter = python(version)
    status, out, err = finish(start(INSPECTING, "--python", interpreter, files={**GYM, **SB3}))
    alone = subprocess.run([interpreter, "train.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (status, out) == (0, alone.stdout), err
    assert "takes no arguments" in out


def test_an_env_inside_library_wrappers_is_checked_and_they_are_left_alone(start):
    wrappers = """
        class Env: pass

        class Wrapper(Env):
            def __init__(self, env):
                self.env, self.unwrapped = env, getattr(env, "unwrapped", env)
                self.observation_space = env.observation_space = None

        class Outer(Wrapper):
            def reset(self): return self.env.reset()
            def step(self, action): return self.env.step(action)

        class Inner(Wrapper):
            def reset(self): return self.env.reset()
            def step(self, action): return self.env.step(action)
    """
    script = f"""{MARKET}
from gym.core import Inner, Outer

play(100, Outer(Inner(Market())))
print(type(vars(Inner)["step"]).__name__)
play(5, Inner(Market()))
print(type(vars(Inner)["step"]).__name__)
"""
    _, out, err = finish(start(script, files={**GYM, "gym/core.py": wrappers}))
    assert out.split() == ["function", "_WatchedMethod"]
    assert "at step 96 has shape (198,)" in err
    assert "Watched 105 steps of Market" in err
