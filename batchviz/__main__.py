"""Where `batchviz` and `python -m batchviz` start."""

import gc
import os
import signal
import sys


def start() -> None:
    """Runs the command, so that there is no traceback while it loads or winds down."""
    try:
        if sys.argv[1:2] in (["check"], ["slices"], ["report"]):
            _load_for_checking()
        from batchviz.cli import main

        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except ModuleNotFoundError as error:  # As after `pip install --no-deps`.
        print(f"batchviz: {error}. Install it with its dependencies.", file=sys.stderr)
        sys.exit(2)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        gc.freeze()  # Else Python ends by searching every module for garbage.


def _load_for_checking() -> None:
    """Imports the checks, with neither garbage collections nor threads for linear algebra.

    The matrices are small, so such threads would only spin, and take the cores of `--jobs`.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    import batchviz.api  # noqa: F401

    gc.freeze()
    gc.enable()


if __name__ == "__main__":
    start()
