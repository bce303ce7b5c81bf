"""The manual's snippets run, its links lead somewhere, and its recipes for extending work."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import msgpack
import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def snippets(page):
    blocks = re.findall(r"([^\n]*)\n```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [code for above, code in blocks if not above.startswith("<!--")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    for code in snippets(page):
        exec(code, {})
        for promised in re.findall(r"^print\(.*\n# (.*)", code, re.MULTILINE):
            assert promised in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_generated_pages_are_current():
    pages = runpy.run_path(ROOT / "docs/generate.py")["pages"]()
    assert [path.name for path, text in pages.items() if path.read_text("utf-8") != text] == []


def test_a_check_a_layout_and_a_format_take_one_module_and_one_registration(tmp_path):
    package = shutil.copytree(ROOT / "batchviz", tmp_path / "batchviz")
    check = "from batchviz.checks.values import mine\nCHECKS = (mine.CHECK,"
    layout = "from batchviz.layouts.libraries import mine\nLAYOUTS = (mine.read,"
    file_format = 'FORMATS = (Format("mine", "mine", b"MYRL"),'
    places = (
        ("checks/values", "checks/values/__init__.py", check),
        ("layouts/libraries", "layouts/__init__.py", layout),
        ("formats", "formats/registry.py", file_format),
    )
    recipes = snippets(ROOT / "docs/architecture.md")
    for (folder, registry, line), code in zip(places, recipes, strict=True):
        (package / folder / "mine.py").write_text(code)
        text = (package / registry).read_text("utf-8")
        text = re.sub(r"(?m)^(CHECKS|LAYOUTS|FORMATS)\b.* = \($", lambda _, new=line: new, text)
        (package / registry).write_text(text, "utf-8")
    table = {"mb_obs": np.zeros((3, 2, 4)).tolist(), "mb_rewards": [[0, 0], [0, 1e7], [0, 0]]}
    (tmp_path / "batch").write_bytes(b"MYRL" + msgpack.packb(table))

    command = [sys.executable, "-m", "batchviz", "check", "batch"]
    printed = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")
    assert "my runner" in printed
    assert "The reward is huge at step 4" in printed
