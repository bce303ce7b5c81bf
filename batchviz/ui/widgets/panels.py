"""The bordered panels that pages put their pieces in, and the panel of sequence lengths."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from batchviz.figures.charts import length_histogram
from batchviz.ui.state.scene import Scene
from batchviz.ui.templating import show
from batchviz.ui.widgets import components


def panel(name: str, width: int | None = None) -> DeltaGenerator:
    """Return a bordered container. Its name must be unique on the page."""
    return st.container(border=True, key=f"panel-{name}", width=width or "stretch")


def lengths(scene: Scene) -> None:
    """Draw a panel with the histogram of `seq_lens`, if the batch has them."""
    if sequences := scene.result.batch.sequences:
        with panel("lengths", width=300):
            show("header", "caption", "seq_lens", f"{len(sequences):,} in all")
            components.chart(length_histogram({"seq_lens": sequences}), "lengths")
