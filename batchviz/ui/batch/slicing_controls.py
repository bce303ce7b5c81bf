"""The rule and the size that cut a batch, and which other sizes would do."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from batchviz import slicing
from batchviz.diagnosis import Result, Settings
from batchviz.model.caching import weak_cache
from batchviz.planning import has_observed, plan_for, size_setting, usual_bounds, usual_size
from batchviz.planning.observed import OBSERVED_RULE
from batchviz.slicing import RULES, Integer, Plan, Rule, Switch
from batchviz.slicing.parameters import Parameter
from batchviz.slicing.rules import SAFE_RULE, SHUFFLED_RULE
from batchviz.slicing.sizes import trials
from batchviz.ui.state.scene import Scene
from batchviz.ui.state.session import synced_widget
from batchviz.ui.templating import show

_NO_RULE = "No rule: choose one to check slicing"
_AS_OBSERVED = "As observed in the trainer"
# More bounds than this, as a capture may record, are too many to edit in one line.
_MOST_TYPED_BOUNDS = 200
_CLEARED = {"rule": None, "size": None, "num_shards": None, "bounds": None, "params": None}


def controls(scene: Scene, *, optional: bool = True) -> None:
    """Draw one row: the menu of rules, the size or bounds, and the other parameters.

    With `optional`, the menu also offers no rule at all, unless the batch came with one.
    """
    plan, batch = scene.result.plan, scene.result.batch
    titles = {name: f"{rule.title} · {name}" for name, rule in RULES.items()}
    if has_observed(batch):
        rule = Settings.recorded(batch.claims.settings).rule
        titles = {"": f"{_AS_OBSERVED} · {rule}" if rule else _AS_OBSERVED} | titles
    elif not plan or (optional and not Settings.recorded(batch.claims.settings).rule):
        titles = {"": _NO_RULE} | titles
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="cutting"):
        synced_widget(
            st.selectbox,
            "Cut by",
            plan.rule.name if plan and plan.origin == "predicted" else "",
            partial(_choose_rule, scene),
            options=list(titles),
            format_func=titles.get,
            width=440,
        )
        if plan:
            _size(scene, plan)
            _parameters(scene, plan)
        if scene.result.is_rule_assumed:
            show("slices", "assumed")
        elif plan and plan.origin == "predicted" and has_observed(batch):
            show("slices", "not_observed", scene.with_changes(**_CLEARED))


def size_strip(scene: Scene) -> None:
    """Draw a button for each size around the current one, labelled with its outcome."""
    plan = scene.result.plan
    if plan and plan.rule.name == OBSERVED_RULE.name and scene.result.audit.outcome == "misaligned":
        words = "none: the trainer gathers its columns by different indices, at any size"
        show("header", "caption", "Which sizes work", words)
    elif plan:
        sizes = [(each, scene.with_changes(**_resized(plan, each.size))) for each in _trials(plan)]
        whole = _safe_alternative(scene.result)
        use = whole and scene.with_changes(**_CLEARED | _sized(whole[0].rule, whole[0].size or 1))
        if sizes or whole:
            show("slices", "sizes", plan, sizes, whole, use)
        elif not scene.result.batch.responses:
            show("header", "caption", "Which sizes work", "choose a rule above to try some")


_trials = weak_cache(trials)


@weak_cache
def _safe_alternative(result: Result) -> tuple[Plan, slicing.Audit] | None:
    """Return the safe rule's plan and audit at the same size, if it is an alternative here."""
    plan = result.plan
    if not plan or not result.batch.sequences or result.batch.responses or plan.rule is SAFE_RULE:
        return None
    size = _size_for(SAFE_RULE, result)
    try:
        whole = plan_for(result.batch, Settings(rule=SAFE_RULE.name, size=size))
    except slicing.SlicingError:
        return None
    return (whole, slicing.audit(whole)) if whole else None


def _size_for(rule: Rule, result: Result) -> int:
    """Return the current size if another rule counts it in the same unit, or else a usual one."""
    plan = result.plan
    if plan and plan.size and _unit(plan.rule, result) == _unit(rule, result):
        return plan.size
    return usual_size(result.batch, rule)


def _unit(rule: Rule, result: Result) -> str:
    """Return what a rule's size counts in this batch."""
    sequences = result.batch.sequences
    if rule.size_counts_slices:
        return "slices"
    return (
        "sequences" if rule.cuts_first_axis and sequences and sequences.has_time_axis else "steps"
    )


def _sized(rule: Rule, size: int) -> dict[str, Any]:
    """Return the settings that choose a rule at a size."""
    return {"rule": rule.name, size_setting(rule): size}


def _resized(plan: Plan, size: int | None) -> dict[str, Any]:
    """Return the settings that give a plan another size. An assumed rule stays assumed."""
    if plan.rule.name != OBSERVED_RULE.name:
        return {size_setting(plan.rule): size}
    return dict(_CLEARED) if size in (None, plan.size) else _sized(SHUFFLED_RULE, size or 0)


def _choose_rule(scene: Scene, name: str) -> None:
    chosen = _first_settings(RULES[name], scene.result) if name else {}
    scene.change(**_CLEARED | chosen)


def _first_settings(rule: Rule, result: Result) -> dict[str, Any]:
    """Return the settings to start from when a rule is picked from the menu."""
    if rule.size_param:
        size = _size_for(rule, result)
        return _sized(rule, size) | {"params": rule.usual_params(size)}
    if rule.parameter_for("bounds"):
        return {"rule": rule.name, "bounds": usual_bounds(result.batch)}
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
        is_count = plan.rule.size_counts_slices
        synced_widget(
            st.number_input,
            "how many" if is_count else "size",
            plan.size,
            lambda size: scene.change(**_resized(plan, size)),
            key="size",
            min_value=min(plan.size or 0, 0),
            step=1,
            width=215 if is_count else 175,
        )


def _parameters(scene: Scene, plan: Plan) -> None:
    """Draw the number of envs if the batch does not give it, and a popover with the rest."""
    rule, given = plan.rule, scene.diagnosis.settings.params

    def change(name: str, value: object) -> None:
        scene.change(params={**given, name: value})

    rollout, envs = plan.geometry.rollout, rule.parameter_for("envs")
    if envs and rollout and (rollout.envs == 1 or envs in given) and plan.origin == "predicted":
        options = {"min_value": 1, "step": 1, "width": 175}
        count = plan.arguments[envs] or 1
        synced_widget(st.number_input, "envs", count, partial(change, envs), **options)
    if (ranks := rule.parameter_for("num_shards")) and not rule.size_counts_slices:
        count, options = plan.arguments[ranks], {"min_value": 1, "step": 1, "width": 175}
        synced_widget(
            st.number_input, ranks, count, lambda n: scene.change(num_shards=n), **options
        )
    simple = [each for each in rule.parameters if _has_control(each)]
    if not simple and not rule.versions:
        return
    # Made only while open: a browser never learns the values of widgets that it has not drawn.
    if not (more := st.popover("More", type="tertiary", key="more", on_change="rerun")).open:
        return
    with more:
        if rule.versions:
            _version(scene, plan, partial(change, "version"))
        for parameter in simple:
            name = parameter.name
            widget = (
                st.checkbox if isinstance(parameter, Switch) else partial(st.number_input, step=1)
            )
            synced_widget(widget, f"`{name}`", plan.arguments[name], partial(change, name))


def _has_control(parameter: Parameter) -> bool:
    """Return whether a parameter is a number, or a switch with a default, that nothing fills in."""
    if parameter.source or parameter.name == "draw":
        return False
    if isinstance(parameter, Switch):
        return parameter.default is not None
    return isinstance(parameter, Integer)


def _version(scene: Scene, plan: Plan, change_parameter: Callable[[object], None]) -> None:
    """Draw the field for the library's version. Ray's is a setting, and any other a parameter."""

    def change(text: str) -> None:
        if plan.rule.follows_ray:
            scene.change(rllib_version=text.strip() or None)
        else:
            change_parameter(text.strip() or None)

    newest = plan.rule.recordings[-1]
    label, version = f"{newest.package} version", plan.given_version or ""
    synced_widget(st.text_input, label, version, change, placeholder=newest.version)
