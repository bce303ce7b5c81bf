"""Importing the pages, which is slow, once the port is open."""

import gc
from collections.abc import Callable
from functools import cache
from threading import Lock

# Two threads that import one package by different modules can each see half of it.
_lock = Lock()


def load_pages() -> Callable[[], None]:
    """Import all that the pages need, and return the function that draws them."""
    with _lock:
        return _import_pages()


@cache
def _import_pages() -> Callable[[], None]:
    import batchviz.diagnosis
    import batchviz.ui.share.downloads  # noqa: F401
    from batchviz.ui import main

    # Streamlit collects garbage after every rerun. This takes all that was imported out of it.
    gc.collect()
    gc.freeze()
    return main
