"""The rule and the size that cut a batch, and which other sizes would do."""

from functools import partial
from typing import Any

import streamlit as st

from batchviz import slicing
from batchviz.diagnosis import Result, Settings
from batchviz.model.caching import weak_cache
from batchviz.planning import plan_for, usual_size
from batchviz.slicing import RULES, Integer, Plan, Rule, Switch
from batchviz.slicing.rules import SAFE_RULE
from batchviz.ui.scene import Scene
from batchviz.ui.session import synced_widget
from batchviz.ui.templating import show

_NO_RULE = "No rule: choose one to check slicing"
# The fewest shards that split a batch.
_USUAL_SHARDS = 2
# More bounds than this, as a capture may record, are too many to edit in one line.
_MOST_TYPED_BOUNDS = 200
_CLEARED = {"rule": None, "size": None, "num_shards": None, "bounds": None, "params": None}


def controls(scene: Scene, *, optional: bool = True) -> None:
    """Draw one row: the menu of rules, the size or bounds, and the other parameters.

    With `optional`, the menu also offers no rule at all, unless the batch came with one.
    """
    plan = scene.result.plan
    titles = {name: f"{rule.title} · {name}" for name, rule in RULES.items()}
    is_recorded = Settings.recorded(scene.result.batch.claims.settings).rule
    if not plan or (optional and not is_recorded):
        titles = {"": _NO_RULE} | titles
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="cutting"):
        synced_widget(
            st.selectbox,
            "Cut by",
            plan.rule.name if plan else "",
            partial(_choose_rule, scene),
            options=list(titles),
            format_func=titles.get,
            width=440,
        )
        if plan:
            _size(scene, plan)
            _parameters(scene, plan)
        if scene.is_rule_assumed:
            show("slices", "assumed")


def size_strip(scene: Scene) -> None:
    """Draw a button for each size around the current one, labelled with its outcome."""
    if plan := scene.result.plan:
        sizes = [
            (size, outcome, scene.with_changes(**_size_setting(plan.rule, size)))
            for size, outcome in _survey(plan)
        ]
        whole = _safe_alternative(scene.result)
        use = whole and scene.with_changes(**_CLEARED | _sized(whole[0].rule, whole[0].size or 1))
        show("slices", "sizes", plan, sizes, whole, use)


_survey = weak_cache(slicing.survey)


@weak_cache
def _safe_alternative(result: Result) -> tuple[Plan, slicing.Audit] | None:
    """Return the safe rule's plan and audit at the same size, if it is an alternative here."""
    plan = result.plan
    if not plan or not result.batch.sequences or plan.rule is SAFE_RULE:
        return None
    size = _slice_size(result)
    try:
        whole = plan_for(result.batch, Settings(rule=SAFE_RULE.name, size=size))
    except slicing.SlicingError:
        return None
    return (whole, slicing.audit(whole)) if whole else None


def _slice_size(result: Result) -> int:
    """Return the current length of a slice, or a usual one if the plan is not given by length."""
    plan = result.plan
    if plan and plan.size and not plan.rule.size_counts_slices:
        return plan.size
    return usual_size(result.batch, SAFE_RULE)


def _sized(rule: Rule, size: int) -> dict[str, Any]:
    """Return the settings that choose a rule at a size."""
    return {"rule": rule.name, **_size_setting(rule, size)}


def _size_setting(rule: Rule, size: int) -> dict[str, Any]:
    """Return the setting that gives a rule's size. An assumed rule stays assumed under it."""
    return {"num_shards" if rule.size_counts_slices else "size": size}


def _choose_rule(scene: Scene, name: str) -> None:
    chosen = _first_settings(RULES[name], scene.result) if name else {}
    scene.change(**_CLEARED | chosen)


def _first_settings(rule: Rule, result: Result) -> dict[str, Any]:
    """Return the settings to start from when a rule is picked from the menu."""
    if rule.size_param:
        return _sized(rule, _USUAL_SHARDS if rule.size_counts_slices else _slice_size(result))
    if rule.parameter_for("bounds"):
        rows = result.batch.row_count
        return {"rule": rule.name, "bounds": [(0, rows // 2), (rows // 2, rows)]}
    return {"rule": rule.name}


def _size(scene: Scene, plan: Plan) -> None:
    """Draw the input for the bounds, if there are any, or else for the size."""
    if (bounds := scene.result.settings.bounds) is not None:
        is_long = len(bounds) > _MOST_TYPED_BOUNDS
        text = f"{len(bounds):,} pairs" if is_long else ", ".join(f"{a}:{b}" for a, b in bounds)
        synced_widget(
            st.text_input,
            "bounds",
            text,
            lambda new: scene.change(bounds=new),
            disabled=is_long,
            width=340,
        )
    elif plan.rule.size_param:
        synced_widget(
            st.number_input,
            "shards" if plan.rule.size_counts_slices else "size",
            plan.size,
            lambda size: scene.change(**_size_setting(plan.rule, size)),
            key="size",
            min_value=0,
            step=1,
            width=175,
        )


def _parameters(scene: Scene, plan: Plan) -> None:
    """Draw a popover with the Ray version, and the numbers and switches that have a default."""
    given = scene.diagnosis.settings.params
    simple = [
        each
        for each in plan.rule.parameters
        if isinstance(each, Integer | Switch) and each.default is not None and not each.source
    ]
    if not simple and not plan.rule.versions:
        return

    def change(name: str, value: object) -> None:
        scene.change(params={**given, name: value})

    # Made only while open: a browser never learns the values of widgets that it has not drawn.
    if not (more := st.popover("More", type="tertiary", key="more", on_change="rerun")).open:
        return
    with more:
        if plan.rule.versions:
            synced_widget(
                st.text_input,
                "Ray version",
                scene.result.settings.rllib_version or "",
                lambda version: scene.change(rllib_version=version.strip() or None),
                placeholder=plan.rule.versions[-1],
            )
        for parameter in simple:
            name = parameter.name
            widget = (
                st.checkbox if isinstance(parameter, Switch) else partial(st.number_input, step=1)
            )
            synced_widget(widget, f"`{name}`", plan.arguments[name], partial(change, name))
