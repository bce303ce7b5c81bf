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
    faults_in,
    first_place,
    opening_place,
    responses_in,
    worst_ranks,
)
from batchviz.present.responses.group import group_table, token_table
from batchviz.present.responses.numbers import headline_numbers
from batchviz.present.responses.rows import PAGE, rows_of
from batchviz.present.responses.text import Reader, captured_tokenizer
from batchviz.present.view_params import Params
from batchviz.ui import components, ranks, session
from batchviz.ui.panels import panel
from batchviz.ui.response_links import place_params
from batchviz.ui.scene import Scene
from batchviz.ui.templating import link_attributes, show
from batchviz.workspace import current

# A screenful of one response. Each token is an element of its own, so more would slow the page.
_TOKENS_SHOWN = 400
# Without an element for each token, this many take no longer to draw.
_TOKENS_AS_TEXT = 20_000
_PROMPT_TOKENS = 4000
_MOST_PAGES_LISTED = 40
_SEVERITIES = {severity.rank: str(severity) for severity in Severity if severity.is_fault}


@dataclass(frozen=True)
class Browser:
    """What one visitor has chosen to see of a batch's responses."""

    scene: Scene

    @cached_property
    def reader(self) -> Reader:
        """The text, by the batch's own tokenizer, or the one chosen, or the workspace's newest."""
        tokenizer = captured_tokenizer(self.scene.result.batch) or self._kept_tokenizer()
        return Reader(responses_in(self.scene.result), tokenizer)

    def _kept_tokenizer(self) -> Tokenizer | None:
        kept = current().tokenizers
        names = [self.scene.view.tokenizer, *kept.ids()]
        return next(filter(None, map(kept.get, names)), None)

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
    browser = Browser(scene)
    rows(browser)
    group(browser)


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


def rows(browser: Browser) -> None:
    """Draw the batch's numbers, and the picture of its responses with the menus for it."""
    result = browser.scene.result
    with panel("rows"):
        show("responses", "numbers", headline_numbers(result))
        _menus(browser)
        if browser.place is None:
            show("browsing", "nothing_listed")
            return
        response = browser.place[0]
        shown, page = _page_with(browser.listed, response)
        show("responses", "rows", rows_of(result, shown, browser.colouring), response, browser.link)
        _pager(browser, page)
        _about_the_text(browser)


def group(browser: Browser) -> None:
    """Draw the selected response's group as text."""
    if browser.place is None:
        return
    result, response = browser.scene.result, browser.place[0]
    with panel("group"):
        table = group_table(result, response, browser.reader, browser.colouring)
        show("responses", "group", table, response, partial(_link_to_tokens, browser))


def _link_to_tokens(browser: Browser, response: int) -> Markup:
    return link_attributes(browser.patch(response) | {"page": "responses"})


def _menus(browser: Browser) -> None:
    result, view = browser.scene.result, browser.scene.view
    menus = (
        ("Order by", "sort", view.sort, list(listing.orders(result))),
        ("Colour by", "dimension", view.dimension, list(colourings(browser.reader.responses))),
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
        if browser.reader.has_text or browser.reader.responses.ids:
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


def _pager(browser: Browser, page: int) -> None:
    """Draw a button for each page, in the colour of its worst fault, if there are several."""
    listed, count = browser.listed, browser.reader.responses.count
    starts = np.arange(0, len(listed), PAGE)
    if len(starts) == 1 and len(listed) == count:
        return
    ranks = np.minimum.reduceat(worst_ranks(browser.scene.result)[listed], starts)
    first = max(min(page - _MOST_PAGES_LISTED // 2, len(starts) - _MOST_PAGES_LISTED), 0)
    numbers = range(len(starts))[first : first + _MOST_PAGES_LISTED] if len(starts) > 1 else ()
    pages = [
        (each, browser.patch(int(listed[starts[each]])), _SEVERITIES.get(ranks[each], ""))
        for each in numbers
    ]
    words = counted(count, "response")
    if len(listed) < count:
        words = f"{len(listed):,} of {words}"
    show("browsing", "pager", f"{words}, {PAGE} a page" if pages else words, pages, page)


def _about_the_text(browser: Browser) -> None:
    """Draw how to get text for the ids, or the choice among the workspace's tokenizers."""
    batch, reader = browser.scene.result.batch, browser.reader
    if Trait.VALUES_WITHHELD in batch.traits:
        show("browsing", "withheld")
    elif reader.responses.ids and not reader.tokenizer:
        show("browsing", "no_tokenizer", reader.has_text)
    elif reader.responses.ids and not captured_tokenizer(batch):
        kept = current().tokenizers
        if len(names := kept.ids()) > 1:
            chosen = browser.scene.view.tokenizer
            with st.container(horizontal=True, key="choosing-tokenizer"):
                session.synced_widget(
                    st.selectbox,
                    "Tokenizer",
                    chosen if chosen in names else names[0],
                    partial(_choose, "tokenizer"),
                    options=names,
                    format_func=lambda name: _label(name, kept.get(name)),
                    width=460,
                )


def _label(name: str, tokenizer: Tokenizer | None) -> str:
    if tokenizer is None:
        return name
    special = printable(next(iter(tokenizer.special.values()), ""))[:24]
    return f"{counted(tokenizer.size, 'token')} {special} ({name[:6]})"


def selected_response(browser: Browser) -> None:
    """Draw the selected response token by token, with the numbers around the selected token."""
    result, reader = browser.scene.result, browser.reader
    if browser.place is None or Trait.VALUES_WITHHELD in result.batch.traits:
        return
    response, token = browser.place
    faults = faults_in(result, response)
    if token is None:
        token = next((fault.tokens.start for fault in faults if fault.tokens), None)
    colouring, table, earlier, later = browser.colouring, None, None, None
    text = reader.tokens(response, colouring, faults, token or 0, _TOKENS_SHOWN)
    if text is None or (reader.has_text and not reader.tokenizer and token is None):
        text = next(iter(reader.excerpts(response, colouring, faults, _TOKENS_AS_TEXT)), None)
    else:
        # The view puts a quarter of its tokens before the one that is picked.
        earlier = max(text.before - _TOKENS_SHOWN * 3 // 4, 0) if text.before else None
        later = text.before + _TOKENS_SHOWN * 5 // 4 if text.after else None
    if reader.responses.has_tokens and (token is not None or not text or text.unit != "token"):
        table = token_table(result, response, token or 0, reader)
    prompt = reader.prompt(response, _PROMPT_TOKENS)
    # Spelled once, since each of some hundreds of tokens gets such a link.
    attributes = str(link_attributes({"response": str(response), "at_token": "%d"}))

    def link(token: int | None) -> Markup:
        return Markup("" if token is None else attributes % token)

    with panel("response"):
        show(
            "browsing",
            "response",
            response,
            prompt,
            text,
            table,
            token,
            link,
            faults,
            earlier,
            later,
        )


def log_probs(browser: Browser) -> None:
    """Draw the trainer's log-probs against the engine's, if the batch has both."""
    drawn = log_prob_figures(browser.reader.responses)
    if drawn is None:
        return
    with panel("log-probs"):
        show("browsing", "log_probs_caption", drawn.pair)
        figures = (drawn.scatter, drawn.by_position, drawn.by_shift)
        for number, (column, figure) in enumerate(zip(st.columns(3), figures, strict=True)):
            with column:
                components.chart(figure, f"log-probs-{number}")
        show("browsing", "worst_tokens", drawn.worst, browser.link)
