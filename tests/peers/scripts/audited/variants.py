"""`variants.py SCRIPT VARIANT...` runs each variant in a fork, so that PyTorch loads only once."""

import multiprocessing
import runpy
import sys
from pathlib import Path

import gymnasium  # noqa: F401
import torch._dynamo  # noqa: F401 (The first optimizer imports it.)

script = str(Path(__file__).parent / sys.argv[1])
if "stable_baselines3" in Path(script).read_text():
    import stable_baselines3  # noqa: F401


def run(variant):
    sys.argv = [script, variant]
    runpy.run_path(script, run_name="__main__")


for name in sys.argv[2:]:
    process = multiprocessing.get_context("fork").Process(target=run, args=(name,))
    process.start()
    process.join()
    print("variant", name, process.pid, flush=True)
