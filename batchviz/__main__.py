"""Where `batchviz` and `python -m batchviz` start."""

import signal
import sys


def start() -> None:
    """Runs the command, so that there is no traceback while it loads or winds down."""
    try:
        from batchviz.cli import main

        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except ModuleNotFoundError as error:  # As after `pip install --no-deps`.
        print(f"batchviz: {error}. Install it with its dependencies.", file=sys.stderr)
        sys.exit(2)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


if __name__ == "__main__":
    start()
