"""The settings options, which several commands share."""

import json
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import BadParameter, option

from batchviz.cli.output import reserve_stdout_for_json

if TYPE_CHECKING:
    from batchviz.formats.tokenizer import Tokenizer

as_json = option(
    "--json",
    "as_json",
    is_flag=True,
    is_eager=True,  # Before any plug-in is loaded.
    callback=lambda context, _option, is_given: is_given and reserve_stdout_for_json(context),
    help="Print one JSON object.",
)
workspace = option(
    "--workspace",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where batches and notes are kept.",
)
plugin = option(
    "--plugin",
    multiple=True,
    expose_value=False,
    callback=lambda _context, _option, names: _load_plugins(names),
    metavar="FILE_OR_MODULE",
    help="Load your own checks, layouts and rules.",
)

_SETTINGS = (
    option("--rule", metavar="R", help="How the trainer slices, such as rllib.cyclic or fixed."),
    option("--size", type=int, metavar="N", help="The size of a slice or minibatch."),
    option(
        "--num-shards",
        type=int,
        metavar="N",
        help="How many shards or minibatches, for a rule that counts them.",
    ),
    option("--rllib-version", metavar="V", help="The Ray version, such as 1.7.0."),
    option("--param", "params", multiple=True, metavar="NAME=VALUE", help="A rule's parameter."),
    option("--bounds", metavar="A:B,...", help="The slices' rows, in place of a rule."),
    option("--gamma", type=float, metavar="G", help="The discount, for checking advantages."),
    option("--lambda", "lambda_", type=float, metavar="L", help="GAE's lambda."),
    option("--eos-id", type=int, multiple=True, metavar="N", help="A token that ends a response."),
    option("--tokenizer", metavar="PATH", help="A tokenizer.json, for text and the EOS ids."),
    option("--role", "roles", multiple=True, metavar="ROLE=COLUMN", help="As in reward=r."),
    option("--time-axis", type=int, metavar="0|1", help="Which leading axis is time."),
    option("--assume", multiple=True, metavar="KEY=VALUE", help="As in axes=env,time."),
    option("--ignore", multiple=True, metavar="CODE", help="Silence a check."),
    plugin,
)


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the settings options, as its one argument `settings`."""

    @wraps(command)
    def wrapper(**given: Any) -> None:
        from batchviz.project import project_settings
        from batchviz.settings import Settings, with_eos_ids

        project_settings()  # So that a mistake there is told once, not for every file.
        texts = {setting.name: given.pop(setting.name) for setting in fields(Settings)}
        parsed = {
            "params": {name: _value(v) for name, v in _pairs(texts["params"], "--param").items()},
            "roles": _pairs(texts["roles"], "--role"),
            "assume": _pairs(texts["assume"], "--assume"),
            "ignore": [code for codes in texts["ignore"] for code in codes.split(",")],
        }
        parsed["tokenizer"] = given.pop("tokenizer")
        command(**given, settings=Settings.from_dict(with_eos_ids(texts | parsed)))

    for add_option in reversed(_SETTINGS):
        add_option(wrapper)
    return wrapper


def given_tokenizer() -> "Tokenizer | None":
    """The tokenizer that the running command was given, or else the project's."""
    from batchviz.formats.tokenizer import read_tokenizer
    from batchviz.project import project_tokenizer

    path = click.get_current_context().params["tokenizer"] or project_tokenizer()
    return read_tokenizer(path) if path else None


def _load_plugins(names: tuple[str, ...]) -> None:
    from batchviz import plugins

    plugins.load(names)


def _pairs(texts: tuple[str, ...], name: str) -> dict[str, str]:
    """The `NAME=VALUE` texts of the option `name`, as a dict."""
    if any("=" not in text for text in texts):
        raise BadParameter("write it as NAME=VALUE.", param_hint=name)
    return dict(text.split("=", 1) for text in texts)


def _value(text: str) -> Any:
    """A parameter as ranges (`0:4,4:8`), a list (`1,2`), a number, a switch, or else text."""
    from batchviz.settings import pairs_of

    if ":" in text:
        return pairs_of(text)
    try:
        return json.loads(f"[{text}]" if "," in text and "[" not in text else text.lower())
    except ValueError:
        return text
