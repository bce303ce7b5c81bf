"""The manual's snippets run, its links lead somewhere, and its recipes for extending work."""

import re
import runpy
import shutil
import sys
from pathlib import Path
from types import ModuleType

import msgpack
import numpy as np
import pytest

import batchviz
from batchviz import checks, layouts
from batchviz.formats import registry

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


def test_a_check_a_layout_and_a_format_take_one_registration_each(tmp_path, monkeypatch):
    check, layout, file_format = (ModuleType(name) for name in ("check", "layout", "format"))
    for module, code in zip(
        (check, layout, file_format), snippets(ROOT / "docs/architecture.md"), strict=True
    ):
        exec(code, vars(module))
    monkeypatch.setitem(checks.CHECKS, check.CHECK.code, check.CHECK)
    monkeypatch.setattr(layouts, "LAYOUTS", (layout.read, *layouts.LAYOUTS))
    monkeypatch.setitem(sys.modules, "batchviz.formats.mine", file_format)
    monkeypatch.setattr(registry, "FORMATS", (registry.Format("mine", "mine", b"MYRL"),))

    table = {"mb_obs": np.zeros((3, 2, 4)).tolist(), "mb_rewards": [[0, 0], [0, 1e7], [0, 0]]}
    (tmp_path / "batch").write_bytes(b"MYRL" + msgpack.packb(table))

    assert [f.title for f in batchviz.check(tmp_path / "batch").findings] == [
        "The reward is huge at step 4"
    ]
