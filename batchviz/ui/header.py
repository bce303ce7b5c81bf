"""The top of a page: which batch this is, and what is wrong with it."""

from dataclasses import replace
from functools import partial

import streamlit as st
from markupsafe import Markup

from batchviz.checks import Finding
from batchviz.figures import focus_on
from batchviz.figures.positions import positions_of
from batchviz.model.words import printable
from batchviz.present.provenance import audit_facts, capture_context
from batchviz.ui.share import sharing
from batchviz.ui.state import session
from batchviz.ui.state.scene import Scene
from batchviz.ui.templating import link_attributes, show
from batchviz.ui.tokens import responses
from batchviz.ui.widgets import menus


def title_row(scene: Scene) -> None:
    """Draw the name and the facts, the menu of a file's batches, and the ways to pass it on."""
    diagnosis, facts = scene.diagnosis, scene.result.facts
    if diagnosis.verdict != scene.result.verdict:
        facts = [*facts, f"in all: {diagnosis.verdict}"]
    name = printable(scene.entry.title) if scene.entry else diagnosis.name
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="header"):
        show("header", "title", name, facts)
        menus.batch_menu(
            "Batch in this file",
            diagnosis,
            scene.position,
            lambda position: session.go(replace(scene.view, batch=position, focus=None, area=None)),
            label_visibility="collapsed",
            width=300,
        )
        with st.container(width="content"):
            show("header", "copy_link")
        sharing.report_button(scene)


def finding_cards(scene: Scene) -> None:
    """Draw each cause with its consequences and what to do, and what was checked."""
    show("findings", "cards", scene.result, partial(_link_to_finding, scene))


def brief_findings(scene: Scene) -> None:
    """Draw a line for each of the first findings, and one on what was checked."""
    show("findings", "brief", scene.result, partial(_link_to_finding, scene))


def capture(scene: Scene) -> None:
    """Draw what was going on in the trainer, if the batch was captured there."""
    context = capture_context(scene.result)
    if context.keys() & {"run", "process", "traceback"}:
        show("header", "capture", context)


def incident(scene: Scene) -> None:
    """Draw why the trainer saved this batch: an audit, a crash or a hang."""
    if facts := audit_facts(scene.result):
        show("header", "audit", facts)
    context = capture_context(scene.result)
    if "traceback" in context:
        show("header", "incident", context)


def _link_to_finding(scene: Scene, finding: Finding) -> Markup | None:
    """Return the link to a finding's place, if it has one. A step opens on the Timesteps page."""
    if scene.result.batch.responses:
        return responses.link_to_finding(scene, finding)
    if not positions_of(scene.result).places[finding]:
        return None
    patch = scene.link(focus_on(scene.result, finding))
    if finding.is_in_steps:
        patch |= {"page": "timesteps", "column": finding.column or ""}
    return link_attributes(patch)
