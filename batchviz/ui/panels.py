"""The frames that pages put their pieces in, and the smallest of those pieces."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from batchviz.figures.charts import length_histogram
from batchviz.ui import components
from batchviz.ui.markup import show
from batchviz.ui.scene import Scene


def panel(name: str, width: int | None = None) -> DeltaGenerator:
    """A card. Its name is unique on the page."""
    return st.container(border=True, key=f"panel-{name}", width=width or "stretch")


def lengths(scene: Scene) -> None:
    """A card with the histogram of `seq_lens`, if the batch has them."""
    if sequences := scene.result.batch.sequences:
        with panel("lengths", width=300):
            show("stories", "caption", "seq_lens", f"{len(sequences):,} in all")
            components.chart(length_histogram({"seq_lens": sequences}), "lengths")
