"""Peak memory on files far larger than it."""

import subprocess
import sys

from benchmarks import inputs
from benchmarks.timing import heading, row, spelled

# A child inherits its parent's peak, so the process reports its own high-water mark.
BROWSE = """
import re, sys, time, numpy as np, batchviz
from batchviz import figures
start = time.perf_counter()
result = batchviz.check(sys.argv[1], rule="fixed", size=128).worst
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
seconds, checked = time.perf_counter() - start, peak()
figures.timeline(result)
for step in np.linspace(0, result.batch.steps - 1, 20).astype(int).tolist():
    figures.timeline(result, figures.Focus(window=(step, step + 500), step=step))
    [column.cell(step) for column in result.batch.columns.values()]
print(seconds, checked, peak())
"""


def main(folder):
    heading("Flat HDF5", "Check", "Peak after checking", "Peak after 20 views")
    for steps, width in ((1_000_000, 625), (10_000_000, 62)):
        path = inputs.flat_hdf5(folder, steps, width)
        printed = subprocess.check_output([sys.executable, "-c", BROWSE, path], text=True).split()
        size = f"{path.stat().st_size / 1e9:.1f} GB, {steps:,} steps"
        row(size, spelled(float(printed[0])), f"{printed[1]} MB", f"{printed[2]} MB")
