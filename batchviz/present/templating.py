"""The Jinja environment of the app, the report and the notebook. It escapes all that it is given.

The macros and styles in `templates/` are shared by all three. A macro that can lead somewhere
takes `link`: a function that returns the attributes of a button, or `None` for plain text.
"""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from batchviz.checks import Severity
from batchviz.figures import style
from batchviz.figures.svg.evidence import evidence_sketch, legible
from batchviz.model.words import counted, printable, spans
from batchviz.present.coverage import coverage_rows
from batchviz.present.distributions import ALL_COLUMNS
from batchviz.present.pins import describe_pin, describe_settings
from batchviz.present.reading import grouped_readings, readings
from batchviz.present.terminal import MARKS, mark

# The figures' colours that style sheets use too, as `--pale-blue` and so on.
_COLOURS = (
    *("PAPER", "INK", "MUTED"),
    *("BLUE", "PALE_BLUE", "RED", "PALE_RED", "AMBER", "PALE_AMBER"),
)


def environment(package: str) -> Environment:
    """Return an environment for a package's own `templates/` and the shared ones."""
    made = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_encodable,
        auto_reload=False,
    )
    made.filters |= {
        "message": message_html,
        "printable": printable,
        "counted": counted,
        "number": "{:,}".format,
        "sentence": lambda text: text[:1].upper() + text[1:],
    }
    light = {name.lower().replace("_", "-"): getattr(style, name) for name in _COLOURS}
    made.globals |= {
        "COLOURS": {name: (colour, style.DARK[colour]) for name, colour in light.items()},
        "MARKS": MARKS | {Severity.NOTE: "○"},  # As the timeline marks it.
        "legible": legible,
        "evidence_sketch": evidence_sketch,
        "ALL_COLUMNS": ALL_COLUMNS,
        "END_COLOUR": style.IMAGE_GREY,
        "FAULT_COLOUR": style.IMAGE_RED,
        "mark": mark,
        "coverage_rows": coverage_rows,
        "readings": readings,
        "grouped_readings": grouped_readings,
        "describe_pin": describe_pin,
        "describe_settings": describe_settings,
    }
    return made


def message_html(message: str) -> Markup:
    """Return a message as HTML, with the names between backticks as code."""
    parts = [
        Markup("<code>{}</code>").format(text) if is_name else text
        for text, is_name in spans(printable(message))
    ]
    return Markup().join(parts)


def _encodable(value: object) -> object:
    """Return text without lone surrogates, which a file name may hold and UTF-8 cannot."""
    if type(value) is str:
        return value.encode(errors="replace").decode()
    return value
