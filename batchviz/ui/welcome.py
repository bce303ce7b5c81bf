"""The first screen: somewhere to drop files, the samples, and a demo stream."""

import json
from collections.abc import Callable
from functools import cache
from threading import Thread

import streamlit as st

from batchviz.app_files import APP_ROOT
from batchviz.probe.paths import run_name
from batchviz.ui.state import session
from batchviz.ui.state.scene import Scene, current_scene
from batchviz.ui.state.view import View
from batchviz.ui.templating import show
from batchviz.workspace import WorkspaceError, current

SAMPLES = APP_ROOT / "sample_data"
# The heading and the mark of each kind of sample.
_KINDS = {
    "silent": ("Bugs that do not crash", ":violet[●]"),
    "classic": ("Three classic failures", ":red[✖]"),
    "healthy": ("Or start from here", ":green[✔]"),
}


def scene_or_welcome() -> Scene | None:
    """Return the visitor's scene. With nothing open, draw the first screen and return `None`."""
    view = session.view()
    if not view.entry and not view.seq_lens:
        first_screen()
    return current_scene()


def first_screen() -> None:
    """Draw the place to drop files, the samples and the demo."""
    show("welcome", "welcome", current().problems)
    for kind, (heading, mark) in _KINDS.items():
        st.subheader(heading, anchor=False)
        with st.container(horizontal=True, key=f"cards-{kind}"):
            for sample in _samples():
                if sample["kind"] == kind:
                    title = f"{mark} {sample['title']}"
                    _card(title, sample["blurb"], _open_sample, sample["file"])
            if kind == "healthy":
                demo_card()


def demo_card() -> None:
    """Draw the button that starts a stream that needs no RL library."""
    blurb = "A training run that goes wrong after a few seconds."
    _card(":blue[▶] A live demo stream", blurb, _start_demo)


def typed_lengths() -> None:
    """Draw the field for sequence lengths to slice, in place of a file."""
    view = session.view()
    if not view.entry and not view.seq_lens:
        words = "What will the trainer do with it? Open a batch, or type its sequence lengths."
        show("header", "title", "Slices", [words])
    session.synced_widget(
        st.text_input,
        "Or type `seq_lens`, with no file" if view.entry else "Type `seq_lens`",
        view.seq_lens,
        lambda text: session.go(
            View(seq_lens=text.strip(), settings="" if view.entry else view.settings)
        ),
        key="seq_lens",
        placeholder="20, 20, 7, 20  or  20x100, 7",
    )


@cache
def _samples() -> list[dict[str, str]]:
    return json.loads((SAMPLES / "samples.json").read_text(encoding="utf-8"))


def _card(title: str, blurb: str, on_click: Callable[..., None], *args: str) -> None:
    st.button(f"**{title}**\n\n{blurb}", on_click=on_click, args=args, width="stretch", wrap=True)


def _open_sample(name: str) -> None:
    try:
        session.go(View(entry=current().add(SAMPLES / name)[0]), "overview")
    except WorkspaceError as error:
        st.toast(str(error))


def _start_demo() -> None:
    from batchviz.capture.demo import stream_demo

    run = run_name("demo")
    Thread(target=stream_demo, args=(current().root,), kwargs={"run": run}, daemon=True).start()
    session.go(View(run=run, follow=True), "live")
