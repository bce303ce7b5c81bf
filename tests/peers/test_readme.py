"""The commands of the README print what it shows."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual import ROOT, snippets


@pytest.mark.parametrize(
    "session", snippets("README.md", language="console"), ids=["run", "replay", "grpo"]
)
def test_each_line_shown_is_printed(session, tmp_path):
    for folder in ("examples", "sample_data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    command, *shown = session.splitlines()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "BATCHVIZ_WORKSPACE": str(tmp_path / "workspace"),
    }
    printed = subprocess.run(
        command.removeprefix("$ "),
        shell=True,
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ).stdout
    assert shown
    assert [line for line in shown if line.removesuffix("…") not in printed] == []
