"""Messages name command-line options. In the app they name the controls that do the same."""

import re

from batchviz.present.reading import label_of

_READ_AS = "“Read as › {}”"
# Each pattern may stand between backticks, which go too.
_CONTROLS = {
    r"--(?:role|assume) ([a-z_]+)=[\w,.-]*(?<![,.])": lambda key: _READ_AS.format(label_of(key)),
    r"--(gamma|lambda)": _READ_AS.format,
    r"--(time-axis)": lambda _: _READ_AS.format("axes"),
    r"--(role|assume)(?: [A-Z]+=[A-Z]+)?": lambda _: "“Read as”",
    r"--(rule|size|bounds|num-shards)(?: and --size)?": lambda _: "“Timeline › Cut by”",
    r"--(rllib-version)": lambda _: "“More › Ray version”",
    r"--(ignore)(?: CODE)?": lambda _: "“Ignore checks”",
}
_PATTERNS = {
    re.compile(rf"(?<![\w-])(`)?{pattern}(?![\w-])(?(1)`)"): control
    for pattern, control in _CONTROLS.items()
}


def with_controls(message: str) -> str:
    """Return a message with the app's control in place of each option that has one."""
    if "--" not in message:
        return message
    for pattern, control in _PATTERNS.items():
        message = pattern.sub(lambda found: control(found[2]), message)  # noqa: B023
    return message
