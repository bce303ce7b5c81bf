"""The pieces that run in the browser: figures, the player, and the bridge for links and uploads."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import streamlit as st
from streamlit.components.v2 import component

from batchviz import figures
from batchviz.ui.state import presence, session
from batchviz.ui.state.scene import Scene


def static(*names: str) -> str:
    """Return the text of some files of `static/`, end to end."""
    folder = files("batchviz.ui") / "static"
    return "".join((folder / name).read_text(encoding="utf-8") for name in names)


_chart = component("chart", js=static("scripts.js", "chart.js"), isolate_styles=False)
_player = component("player", js=static("player.js"), isolate_styles=False)
_bridge = component(
    "bridge",
    js=static("requests.js", "scripts.js", "uploads.js", "bridge.js"),
    isolate_styles=False,
)
_address = component("address", js=static("address.js"), isolate_styles=False)


def chart(figure: figures.Figure, key: str, **handlers: Callable[[Any], None]) -> None:
    """Draw a figure. The handlers `zoom` and `pick` are told what the visitor does with it."""
    _mount(_chart, key, figure, handlers)


def interactive_chart(scene: Scene, figure: figures.Figure, key: str = "timeline") -> None:
    """Draw a figure on the axis of rows, whose zoom and clicks move the visitor's view."""
    focus = scene.focus
    chart(
        figure,
        key,
        zoom=lambda rows: scene.look(figures.Focus(tuple(rows), focus.step, focus.slice)),
        pick=lambda at: scene.look(figures.picked(scene.result, focus, at["lane"], at["row"])),
    )


def player(clip: dict[str, Any], seek: Callable[[float], None]) -> None:
    """Draw the player of an episode's images. `seek` is told the time that it moves to."""
    _mount(_player, "player", clip, {"seek": seek})


def bridge() -> None:
    """Serve links, copying, downloads and dropped files, and learn the visitor's name.

    It is placed before the page, so that it is there to be told even if the page is cut short.
    """
    handlers: dict[str, Callable[[Any], None]] = {
        "go": session.follow_link,
        "name": presence.set_name,
        "follow": presence.follow,
    }
    _mount(_bridge, "bridge", {"name": st.session_state.get("name")}, handlers)


def address(page: str) -> None:
    """Keep the browser's address in step with the view."""
    _mount(_address, "address", {"page": page, "view": session.address(page)}, {})


def _mount(
    piece: Callable[..., Any], key: str, data: Any, handlers: dict[str, Callable[[Any], None]]
) -> None:
    """Place a component, and call a handler whenever the browser sends its event."""

    def callback_for(event: str) -> Callable[[], None]:
        def callback() -> None:
            # A run that was cut short may have dropped the component, and its state with it.
            if (value := st.session_state.get(key, {}).get(event)) is not None:
                handlers[event](value)

        return callback

    callbacks = {f"on_{event}_change": callback_for(event) for event in handlers}
    piece(key=key, data={"content": data, "events": list(handlers)}, **callbacks)
