"""A diagnosis in a notebook."""

import base64
import shutil
from pathlib import Path
from xml.etree import ElementTree

import nbformat
from nbclient import NotebookClient

from tests.report.reading import Page, classic

ROOT = Path(__file__).parents[2]


def test_a_cell_is_small_and_needs_no_script():
    html = classic()._repr_html_()
    page = Page(html)
    assert len(html) < 100_000
    assert "script" not in dict(page.elements)
    assert "Minibatches 35–38 are empty" in page.text

    picture = base64.b64decode(
        next(tag["src"] for name, tag in page.elements if name == "img").partition(",")[2]
    )
    words = set(ElementTree.fromstring(picture).itertext())
    assert {"35 · empty", "700 rows missing", "obs ends", "5,000", "minibatches"} <= words


def test_the_example_notebook_runs(tmp_path):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    (tmp_path / "docs").mkdir()
    notebook = nbformat.read(ROOT / "docs/notebook.ipynb", as_version=4)
    client = NotebookClient(
        notebook, timeout=120, resources={"metadata": {"path": tmp_path / "docs"}}
    )
    client.km = client.create_kernel_manager()
    client.km.transport, client.km.ip = "ipc", str(tmp_path / "kernel")
    client.execute(cleanup_kc=True)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output["data"].get("text/html", "") for output in outputs if "data" in output]
    assert any("700 rows short" in html for html in shown)
    assert any("(198,)" in html for html in shown)
    assert (tmp_path / "docs/report.html").is_file()
