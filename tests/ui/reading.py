"""What a page that ran without a browser shows."""

import json

from tests.report.reading import Page


def text(app):
    """The HTML of all its pieces, on one line."""
    pieces = [html.proto.body for html in app.get("html")]
    components = (each.proto for each in app.get("bidi_component"))
    pieces += [json.loads(each.json) for each in components if each.component_name == "forms"]
    return " ".join(" ".join(pieces).split())


def words(html):
    """What a visitor reads in some HTML, on one line."""
    return " ".join(Page(html.replace("</dt>", ": ")).text.split())
