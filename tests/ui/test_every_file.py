"""Every page, on every file that the tests have."""

from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from batchviz.app_files import APP_ROOT

DATA = Path(__file__).parents[1] / "data"
FILES = [
    path
    for folder in (DATA / "classics", DATA / "faults", DATA / "corpus")
    for path in sorted(folder.iterdir())
    if path.name not in ("manifest.json", "README.md")
]
PAGES = ("overview", "slices", "timesteps", "episodes", "compare", "share")
PAGES_OF_RESPONSES = ("overview", "slices", "responses", "compare", "share")
# One file of each layout of responses, and some whose columns do not fit.
FILES += [
    DATA / "tokens" / name
    for name in (
        *("verl_v1_with_filler.pt.gz", "verl_v1_advantage_stage.pkl.gz", "packed_row.pt.gz"),
        *("trl_completions.parquet", "openrlhf_experience.pt.gz", "bug_slime_aborted.pt.gz"),
        *("bug_verl_non_tensor_short.pkl.gz", "bug_slime_empty_microbatch.pt.gz"),
    )
]


def every_page_of(entries, pages):
    """One script run for many pages, since starting one costs more than a page does."""
    import runpy

    import streamlit as st
    from streamlit.runtime.scriptrunner import get_script_run_ctx

    from batchviz.ui.state import session
    from batchviz.ui.state.view import View

    st.session_state.corrections = True
    for entry in entries:
        for page in pages:
            session.go(View(entry=entry))
            get_script_run_ctx().shared.reset()
            runpy.run_path(page)


@pytest.fixture(scope="module")
def entries(workspace):
    for path in FILES:
        workspace.open(path)
    return dict(zip(FILES, workspace.opened, strict=True))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_every_page_shows_it(workspace, entries, path):
    assert workspace.wait(entries[path]).state == "ready"
    names = PAGES_OF_RESPONSES if workspace.diagnosis(entries[path]).batches[0].responses else PAGES
    pages = [str(APP_ROOT / "pages" / f"{page}.py") for page in names]
    app = AppTest.from_function(every_page_of, args=([entries[path]], pages), default_timeout=60)
    app.run()
    assert not app.exception, app.exception[0].stack_trace
    assert not [html for html in app.get("html") if 'role="alert"' in html.proto.body]
    titles = [html.proto.body for html in app.get("html") if "<h1" in html.proto.body]
    assert [path.name in title for title in titles] == [True] * len(pages)
