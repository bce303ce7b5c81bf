"""A language model's batch in the app: its rows, one group as text, and one response."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from batchviz.checks import Finding, Severity
from batchviz.figures import Focus
from batchviz.figures.log_probs import log_prob_figures
from batchviz.formats.tokenizer import Tokenizer
from batchviz.model import Trait
from batchviz.model.words import counted, printable
from batchviz.present.responses import listing
from batchviz.present.responses.colours import MASK, Colouring, colourings
from batchviz.present.responses.faults import (
    first_place,
    opening_place,
    responses_in,
    worst_ranks,
)
from batchviz.present.responses.group import group_table
from batchviz.present.responses.numbers import headline_numbers
from batchviz.present.responses.opened import open_response
from batchviz.present.responses.rows import PAGE, rows_of
from batchviz.present.responses.text import Reader, captured_tokenizer, highest_id
from batchviz.present.view_params import Params
from batchviz.ui.state import session
from batchviz.ui.state.scene import Scene
from batchviz.ui.templating import link_attributes, show
from batchviz.ui.tokens import ranks
from batchviz.ui.tokens.response_links import place_params
from batchviz.ui.widgets import components
from batchviz.ui.widgets.panels import panel
from batchviz.workspace import current

_MOST_PAGES_LISTED = 40
_SEVERITIES = {severity.rank: str(severity) for severity in Severity if severity.is_fault}


@dataclass(frozen=True)
class Selection:
    """What one visitor has chosen to see of a batch's responses."""

    scene: Scene

    @cached_property
    def reader(self) -> Reader:
        """The text, by the batch's own tokenizer, or else by one of the workspace's."""
        own = captured_tokenizer(self.scene.result.batch)
        return Reader(responses_in(self.scene.result), own or self.tokenizers.get(self.tokenizer))

    @cached_property
    def tokenizers(self) -> dict[str, Tokenizer]:
        """Those of the workspace that have the batch's ids, by id: the newest first."""
        kept, highest = current().tokenizers, highest_id(responses_in(self.scene.result))
        found = ((name, kept.get(name)) for name in kept.ids())
        return {name: each for name, each in found if each and each.has(highest)}

    @property
    def tokenizer(self) -> str:
        """The id of the one that is chosen, or else of the newest; empty if there is none."""
        chosen = self.scene.view.tokenizer
        return chosen if chosen in self.tokenizers else next(iter(self.tokenizers), "")

    @cached_property
    def colouring(self) -> Colouring:
        """What the tokens are coloured by."""
        return colourings(self.reader.responses).get(self.scene.view.dimension, MASK)

    @cached_property
    def listed(self) -> np.ndarray:
        """The responses that pass the filter and the search, in the chosen order."""
        view = self.scene.view
        has_words = partial(self.reader.containing, view.find) if view.find else None
        return listing.listed(self.scene.result, view.sort, view.only, has_words)

    @cached_property
    def place(self) -> tuple[int, int | None] | None:
        """The response that is selected, and its token: by default the first at fault."""
        view = self.scene.view
        if view.response is not None and view.response in self.listed:
            return view.response, view.token
        opening = opening_place(self.scene.result)
        if opening and opening[0] in self.listed and not view.sort:
            return opening
        return (int(self.listed[0]), None) if len(self.listed) else None

    def patch(self, response: int, token: int | None = None) -> Params:
        """Return the parameters that select a response, and make it one of those listed."""
        is_listed = response in self.listed
        return place_params(self.scene, response, token, keep_filter=is_listed)

    def link(self, response: int, token: int | None = None) -> Markup:
        """Return the attributes of a button that selects a response."""
        return link_attributes(self.patch(response, token))


def link_to_finding(scene: Scene, finding: Finding) -> Markup | None:
    """Return the link to a finding's first response, or to its micro-batch, if it has either."""
    if finding.unit == "slice":
        first = int(finding.where[0]) if len(finding.where) else None
        return link_attributes(scene.link(Focus(slice=first), page="slices"))
    place = first_place(scene.result, finding)
    return link_attributes(place_params(scene, *place) | {"page": "responses"}) if place else None


def overview(scene: Scene) -> None:
    """Draw the Overview's pictures: the ranks if the fault is there, the rows, and one group."""
    if any(f.unit == "slice" and f.severity.is_fault for f in scene.result.findings):
        with panel("ranks"):
            ranks.picture(scene)
    selection = Selection(scene)
    rows(selection)
    group(selection)


def glance(scene: Scene) -> None:
    """Draw the batch's numbers and one page of rows, which lead to the Responses page."""
    result = scene.result
    listed = listing.listed(result, "", "")
    first, _ = opening_place(result) or (listed[0], None)
    shown, _ = _page_with(listed, first)

    def link(response: int) -> Markup:
        place = {"entry": scene.view.entry, "page": "responses"}
        return link_attributes(place_params(scene, response, None) | place)

    show("responses", "numbers", headline_numbers(result))
    show("responses", "rows", rows_of(result, shown, MASK), None, link)
    if len(shown) < len(listed):
        show("browsing", "pager", f"{len(shown)} of {counted(len(listed), 'response')}", [], 0)


def _page_with(listed: np.ndarray, response: int) -> tuple[np.ndarray, int]:
    """Return the responses that share a page with this one, and that page's number."""
    page = int(np.flatnonzero(listed == response)[0]) // PAGE
    return listed[page * PAGE : (page + 1) * PAGE], page


def rows(selection: Selection) -> None:
    """Draw the batch's numbers, and the picture of its responses with the menus for it."""
    result = selection.scene.result
    with panel("rows"):
        show("responses", "numbers", headline_numbers(result))
        _menus(selection)
        if selection.place is None:
            show("browsing", "nothing_listed")
            return
        response = selection.place[0]
        shown, page = _page_with(selection.listed, response)
        show(
            "responses",
            "rows",
            rows_of(result, shown, selection.colouring),
            response,
            selection.link,
        )
        _pager(selection, page)
        _about_the_text(selection)


def group(selection: Selection) -> None:
    """Draw the selected response's group as text."""
    if selection.place is None:
        return
    result, response = selection.scene.result, selection.place[0]
    with panel("group"):
        table = group_table(result, response, selection.reader, selection.colouring)
        show("responses", "group", table, response, partial(_link_to_tokens, selection))


def _link_to_tokens(selection: Selection, response: int) -> Markup:
    return link_attributes(selection.patch(response) | {"page": "responses"})


def _menus(selection: Selection) -> None:
    result, view = selection.scene.result, selection.scene.view
    menus = (
        ("Order by", "sort", view.sort, list(listing.orders(result))),
        ("Colour by", "dimension", view.dimension, list(colourings(selection.reader.responses))),
        ("Show", "only", view.only, list(listing.filters(result))),
    )
    with st.container(horizontal=True, vertical_alignment="center", key="choosing-responses"):
        for label, name, value, options in menus:
            if len(options) > 1:
                chosen = value if value in options else options[0]
                on_change = partial(_choose, name)
                session.synced_widget(
                    st.selectbox, label, chosen, on_change, options=options, width=235
                )
        if selection.reader.has_text or selection.reader.responses.ids:
            session.synced_widget(
                st.text_input,
                "Search the text",
                view.find,
                partial(_choose, "find"),
                placeholder="search the text",
                label_visibility="collapsed",
                width=220,
            )


def _choose(name: str, value: str) -> None:
    """Set one parameter. A new order or filter starts at its first response."""
    keeps_place = name in ("dimension", "tokenizer")
    session.follow_link({name: value} | ({} if keeps_place else {"response": "", "at_token": ""}))


def _pager(selection: Selection, page: int) -> None:
    """Draw a button for each page, in the colour of its worst fault, if there are several."""
    listed, count = selection.listed, selection.reader.responses.count
    starts = np.arange(0, len(listed), PAGE)
    if len(starts) == 1 and len(listed) == count:
        return
    ranks = np.minimum.reduceat(worst_ranks(selection.scene.result)[listed], starts)
    first = max(min(page - _MOST_PAGES_LISTED // 2, len(starts) - _MOST_PAGES_LISTED), 0)
    numbers = range(len(starts))[first : first + _MOST_PAGES_LISTED] if len(starts) > 1 else ()
    pages = [
        (each, selection.patch(int(listed[starts[each]])), _SEVERITIES.get(ranks[each], ""))
        for each in numbers
    ]
    words = counted(count, "response")
    if len(listed) < count:
        words = f"{len(listed):,} of {words}"
    show("browsing", "pager", f"{words}, {PAGE} a page" if pages else words, pages, page)


def _about_the_text(selection: Selection) -> None:
    """Draw how to get text for the ids, or the choice among the workspace's tokenizers."""
    batch, reader = selection.scene.result.batch, selection.reader
    if Trait.VALUES_WITHHELD in batch.traits:
        show("browsing", "withheld")
    elif reader.responses.ids and not reader.tokenizer:
        show("browsing", "no_tokenizer", reader.has_text)
    elif reader.responses.ids and not captured_tokenizer(batch):
        labels = {name: _label(name, each) for name, each in selection.tokenizers.items()}
        show("browsing", "kept_tokenizer", labels[selection.tokenizer])
        if len(labels) > 1:
            with st.container(horizontal=True, key="choosing-tokenizer"):
                session.synced_widget(
                    st.selectbox,
                    "Tokenizer",
                    selection.tokenizer,
                    partial(_choose, "tokenizer"),
                    options=list(labels),
                    format_func=labels.get,
                    width=460,
                )


def _label(name: str, tokenizer: Tokenizer) -> str:
    special = printable(next(iter(tokenizer.special.values()), ""))[:24]
    return ", ".join(filter(None, (counted(tokenizer.size, "token"), special, name[:6])))


def selected_response(selection: Selection) -> None:
    """Draw the selected response token by token, with the numbers around the selected token."""
    result = selection.scene.result
    if selection.place is None or Trait.VALUES_WITHHELD in result.batch.traits:
        return
    opened = open_response(result, *selection.place, selection.reader, selection.colouring)
    # Spelled once, since each of some hundreds of tokens gets such a link.
    patch = {"response": str(opened.number), "at_token": "TOKEN"}
    before, _, after = link_attributes(patch).partition("TOKEN")

    def link(token: int | None) -> Markup:
        return Markup("" if token is None else f"{before}{token:d}{after}")

    with panel("response"):
        show("browsing", "response", opened, link)


def log_probs(selection: Selection) -> None:
    """Draw the trainer's log-probs against the engine's, if the batch has both."""
    drawn = log_prob_figures(selection.reader.responses)
    if drawn is None:
        return
    with panel("log-probs"):
        show("browsing", "log_probs_caption", drawn.pair)
        figures = (drawn.scatter, drawn.by_position, drawn.by_shift)
        for number, (column, figure) in enumerate(zip(st.columns(3), figures, strict=True)):
            with column:
                components.chart(figure, f"log-probs-{number}")
        show("browsing", "worst_tokens", drawn.worst, selection.link)
