import pytest

from batchviz.runs.trends import Trend
from batchviz.ui.templating import rendered


@pytest.mark.parametrize(
    ("is_share", "before", "after", "text"),
    [
        (True, 0.1472, 1.0, "14.7% → 100%"),
        (False, 2048.0, -5000.4, "2,048 → -5,000"),
        (False, 0.7361, float("nan"), "0.736 → NaN"),
    ],
)
def test_a_trends_values_read_as_on_its_chart(is_share, before, after, text):
    trend = Trend("key", "Title", is_share=is_share)
    assert text in rendered("compare", "trends", [(trend, "", before, after)])
