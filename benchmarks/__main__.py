"""`make bench`, or `python -m benchmarks [NAME...] [--inputs DIR]`."""

import argparse
import os
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

NAMES = (
    "headline",
    "cutting",
    "memory",
    "wide",
    "workspace",
    "browser",
    "pictures",
    "overhead",
    "audit",
    "tokens",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(NAMES))
parser.add_argument("--inputs", type=Path, help="Keep the inputs (12 GB) here, for the next run.")
arguments = parser.parse_args()
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Both sides start as an installed program does.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")  # Loopback.
warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as scratch:
    folder = arguments.inputs or Path(scratch)
    folder.mkdir(exist_ok=True)
    for name in arguments.names:
        import_module(f"benchmarks.{name}").main(folder)
