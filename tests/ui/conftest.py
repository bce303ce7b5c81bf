"""The pages without a browser, on a scratch workspace."""

import pytest
from streamlit.testing.v1 import AppTest

from batchviz.workspace import Workspace, make_current


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("workspace")) as opened:
        make_current(opened)
        yield opened
    make_current(None)


@pytest.fixture
def run_app(workspace):
    """Runs the app on a page, with these link parameters."""

    def run(page="overview", **params):
        app = AppTest.from_string("from batchviz.ui import main; main()", default_timeout=60)
        app.query_params.update(params)
        app.session_state.next_page = page
        app.run()
        assert not app.exception, app.exception[0].value
        return app

    return run
