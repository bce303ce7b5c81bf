"""The trends of a run on the Live page: its curves, where they break away, and another run's."""

import streamlit as st

from batchviz.figures.trends import trend_charts
from batchviz.present.view_params import Params
from batchviz.runs.curves import Curve, RunCurves, gaps
from batchviz.runs.trends import Trend
from batchviz.ui.state import session
from batchviz.ui.templating import show
from batchviz.ui.widgets import components
from batchviz.workspace import current

# Three rows of charts leave the batch in sight.
_MOST_CHARTS = 15


def charts(name: str, run: RunCurves, other_name: str, other: RunCurves | None) -> None:
    """Draw a run's curves, with another run's behind them. A click opens that batch in Compare."""
    if not run.curves:
        return
    if other and other.unit != run.unit:
        run, other = (RunCurves.of(each.points, by_step=False) for each in (run, other))
    constant = _constant_curves(run, other)
    hidden = {curve.trend for curve in constant}
    trends = list(dict.fromkeys(each.trend for each in run.curves if each.trend not in hidden))
    if not trends:
        trends, constant = [run.curves[0].trend], []
    shown = trends if st.session_state.get("all trends") else _foremost(trends, run)
    show("trends", "breakaways", run, beside_previous)
    components.chart(
        trend_charts(run, shown, session.view().entry, other),
        "trends",
        pick=lambda entry_id: session.follow_link(beside_previous(str(entry_id))),
    )
    show("trends", "legend", run, constant, other_name if other else "")
    if len(trends) > _MOST_CHARTS:
        st.toggle("Show all trends", key="all trends")
    if other:
        show("trends", "gaps", gaps(run, other), run.unit, name, other_name)


def beside_previous(entry_id: str) -> Params:
    """Return the link to Compare, with a batch on one side and the one before it on the other."""
    entries = current().entries
    link = {"page": "compare", "entry": entry_id, "other": "", "other_batch": ""}
    if entry := entries.get(entry_id):
        previous = entries.previous(entry)
        link.update(run=entry.run, other=previous.id if previous else "")
    return link


def _constant_curves(run: RunCurves, other: RunCurves | None) -> list[Curve]:
    """Return a curve of each trend that needs no chart, as it is a setting that never changes."""
    values: dict[Trend, set[float | None]] = {}
    for curve in [*run.curves, *(other.curves if other else ())]:
        values.setdefault(curve.trend, set()).add(curve.values[0] if curve.is_constant else None)
    constant = {
        curve.trend: curve
        for curve in run.curves
        if curve.trend.may_be_setting and curve.is_constant and len(values[curve.trend]) == 1
    }
    return list(constant.values())


def _foremost(trends: list[Trend], run: RunCurves) -> list[Trend]:
    """Return as many trends as fit, in their order. Those that break away are never left out."""
    broken = {curve.trend for curve in run.breakaways}
    kept = sorted(trends, key=lambda trend: trend not in broken)[:_MOST_CHARTS]
    return [trend for trend in trends if trend in kept]
