"""Where captures go when nobody says."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def default_workspace() -> Path:
    """Return the user's workspace, created private: `BATCHVIZ_WORKSPACE`, or the platform's."""
    folder = Path(os.environ.get("BATCHVIZ_WORKSPACE") or _data_home() / "batchviz").expanduser()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _data_home() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or "~/AppData/Local")
    if sys.platform == "darwin":
        return Path("~/Library/Application Support")
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
