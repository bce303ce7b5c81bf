"""Where `batchviz` and `python -m batchviz` start."""

import signal
import sys


def start() -> None:
    """Runs the command, so that Ctrl-C gives no traceback while it loads or winds down."""
    try:
        from batchviz.cli import main

        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


if __name__ == "__main__":
    start()
