"""The panel "Read as": each decision on how the batch was read, and the controls that change it."""

import re
from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import Any

import streamlit as st
from markupsafe import Markup

from batchviz.model import Role
from batchviz.model.schema import CHOICES, Axis, Order
from batchviz.model.words import printable
from batchviz.present.reading import LABELS, Reading, label_of
from batchviz.ui.state.scene import Scene
from batchviz.ui.state.session import synced_widget
from batchviz.ui.templating import link_attributes, show
from batchviz.ui.widgets.panels import panel

_ALWAYS_OFFERED = (
    Role.OBSERVATION,
    Role.ACTION,
    Role.REWARD,
    Role.DONE,
    Role.NEXT_OBSERVATION,
    Role.VALUE,
    Role.ADVANTAGE,
)
_OFFERED_FOR_RESPONSES = (Role.MASK, Role.REWARD, Role.ADVANTAGE, Role.GROUP_ID)
_AXES = [
    ",".join(axes)
    for others in ((), (Axis.ENV,), (Axis.SEQUENCE,), (Axis.EPISODE,), (Axis.ENV, Axis.AGENT))
    for axes in permutations((Axis.TIME, *others))
]
_DISCOUNTS = {"gamma": "gamma", "lambda": "lambda_"}
# Menus are sent again on every zoom, so they list this many columns. Any other can be typed.
_MOST_COLUMNS = 50
_WIDTH = 150  # Pixels; seven controls fit in a row on a laptop.


def read_as(scene: Scene) -> None:
    """Draw the decisions. Their controls start open if the roles are unknown or in doubt."""
    if not scene.entry:
        return
    result = scene.result
    is_unsure = not result.batch.is_understood or bool(result.schema.doubt)
    opened = st.session_state.setdefault("readings opened", {})
    is_open = opened.setdefault(scene.entry.id, is_unsure)

    def undo(reading: Reading) -> Markup:
        return link_attributes(scene.with_changes(**_changes(scene, reading.key, None)))

    with panel("reading"):
        with st.container(horizontal=True, key="decisions"):
            show("reading", "read_as", result, is_open, undo)
            toggle = partial(opened.update, {scene.entry.id: not is_open})
            st.button("Done" if is_open else "Change", type="tertiary", on_click=toggle)
        if is_open:
            _controls(scene)
        elif result.needs_setting("gamma") or result.needs_setting("lambda_"):
            with st.container(horizontal=True, vertical_alignment="center", key="discounts"):
                with st.container(width="content"):
                    show("states", "hint", "To check the advantages, give the trainer's")
                for key in _DISCOUNTS:
                    _decision(scene, key)


def _controls(scene: Scene) -> None:
    batch = scene.result.batch
    if not batch.is_understood:
        show("states", "hint", "Which column is which? Each role lets more checks run.")
    with st.container(horizontal=True, gap="xsmall"):
        always = _OFFERED_FOR_RESPONSES if batch.responses else _ALWAYS_OFFERED
        offered = [role for role in Role if role in always or batch.columns_with(role)]
        others = [role for role in Role if role not in offered]
        added = st.session_state.get("added role")
        for role in [*offered, *(role for role in others if role == added)]:
            _role(scene, role)
        st.selectbox("another role", others, None, label_of, key="added role", width=_WIDTH)
    with st.container(horizontal=True, gap="xsmall"):
        # A report holds its batch as the sender read it.
        for key in _DISCOUNTS if scene.diagnosis.report or batch.responses else LABELS:
            _decision(scene, key)
        if batch.responses:
            synced_widget(
                st.text_input,
                "EOS ids",
                str(scene.result.schema.value("eos_id", "")),
                lambda new: scene.change(eos_id=list(map(int, re.findall("[0-9]{1,12}", new)))),
                placeholder="not known",
                width=_WIDTH,
            )


def _decision(scene: Scene, key: str) -> None:
    """Draw the control of a decision that is no role."""
    value = scene.result.schema.value(key)
    options: dict[str, Any]
    if key in CHOICES or key == "axes":
        value = value and str(value)
        choices = _AXES if key == "axes" else list(map(str, CHOICES[key]))
        widget: Callable[..., Any] = st.selectbox
        options = {"options": list(dict.fromkeys(filter(None, [*choices, value])))}
    else:
        widget = st.number_input
        options = {"step": 0.01, "format": "%g"} if key in _DISCOUNTS else {"step": 1}
    synced_widget(
        widget,
        label_of(key),
        value,
        lambda new: scene.change(**_changes(scene, key, new)),
        key=f"decision {key}",
        placeholder="not known" if key in _DISCOUNTS else "–",
        width=_WIDTH,
        **options,
    )


def _role(scene: Scene, role: Role) -> None:
    batch, path = scene.result.batch, scene.result.schema.value(role, "")
    columns = list(batch.columns.values())[:_MOST_COLUMNS]
    labels = {name: name for name in [path, *(column.keys[0] for column in columns)]}
    labels = {"": "none"} | labels | {c.path: f"{c.path}  {c.shape}" for c in columns}
    synced_widget(
        st.selectbox,
        label_of(role),
        path,
        lambda new: scene.change(**_changes(scene, role, new)),
        key=f"role {role}",
        options=list(labels),
        format_func=lambda name: printable(labels.get(name, name)) or "none",
        accept_new_options=len(columns) < len(batch.columns),
        width=_WIDTH,
    )


def _changes(scene: Scene, key: str, value: Any) -> dict[str, Any]:
    """Return the settings that make one decision, or that take it back if `value` is `None`."""
    given = scene.diagnosis.settings
    if key in _DISCOUNTS:
        return {_DISCOUNTS[key]: value}
    if key in set(Role):  # A column has one role.
        roles = {r: path for r, path in given.roles.items() if not path or path != value}
        return {"roles": _with(roles, key, value)}
    assumed = dict(given.assume)
    # Several envs imply interleaved rows, so the two change together.
    if key == "envs" and assumed.get("order") == Order.INTERLEAVED:
        del assumed["order"]
    if key == "order" and value != Order.INTERLEAVED:
        assumed.pop("envs", None)
    time_axis = None if key == "axes" else given.time_axis
    return {"assume": _with(assumed, key, value), "time_axis": time_axis}


def _with(table: dict[Any, Any], key: str, value: Any) -> dict[Any, Any]:
    return {name: own for name, own in (table | {key: value}).items() if own is not None}
