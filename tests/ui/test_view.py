"""A view survives the trip through a link."""

import pytest

from batchviz.figures import Focus
from batchviz.model import SettingsError
from batchviz.ui.state.view import View

VIEW = View(
    "abc", batch=0, settings='{"size":64}', focus=Focus((0, 90), 0, 3), other="def", run="ppo"
)


def test_a_link_restores_the_view():
    assert View.from_params(VIEW.params) == VIEW
    assert VIEW.given_settings().size == 64


def test_nonsense_counts_as_absent():
    assert View.from_params({"rows": "9", "step": "-1", "slice": "²", "batch": "1e3"}) == View()


def test_another_entry_keeps_only_the_run():
    assert VIEW.patched({"entry": "xyz"}) == View("xyz", run="ppo")
    assert VIEW.patched({"slice": ""}).focus == Focus((0, 90), 0)


@pytest.mark.parametrize("text", ["{", "[1]", '{"size":-1}', '{"colour":1}', '"x"'])
def test_damaged_settings_get_a_sentence(text):
    with pytest.raises(SettingsError):
        View(settings=text).given_settings()
