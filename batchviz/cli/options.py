"""The settings options, which several commands share."""

import inspect
import json
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

if TYPE_CHECKING:
    from batchviz.checks import Settings

AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def _settings(
    rule: Annotated[
        str | None,
        Option(metavar="R", help="How the trainer slices, such as rllib.cyclic or fixed."),
    ] = None,
    size: Annotated[
        int | None, Option(metavar="N", help="The size of a slice or minibatch.")
    ] = None,
    num_shards: Annotated[
        int | None, Option(metavar="N", help="How many Learners share the batch.")
    ] = None,
    rllib_version: Annotated[
        str | None, Option(metavar="V", help="The Ray version, such as 1.7.0.")
    ] = None,
    param: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Another parameter of the rule.")
    ] = None,
    bounds: Annotated[
        str | None, Option(metavar="A:B,...", help="The slices' rows, in place of a rule.")
    ] = None,
    gamma: Annotated[
        float | None, Option(metavar="G", help="The discount, for checking advantages.")
    ] = None,
    lambda_: Annotated[float | None, Option("--lambda", metavar="L", help="GAE's lambda.")] = None,
    role: Annotated[
        list[str] | None, Option(metavar="ROLE=COLUMN", help="Correct a role, as in reward=r.")
    ] = None,
    time_axis: Annotated[
        int | None, Option(metavar="0|1", help="Which leading axis is time.")
    ] = None,
    ignore: Annotated[list[str] | None, Option(metavar="CODE", help="Silence a check.")] = None,
) -> "Settings":
    from batchviz.checks import Settings, named

    ignored = tuple(named(code).code for codes in ignore or () for code in codes.split(","))
    return Settings(
        rule=rule,
        size=size,
        num_shards=num_shards,
        rllib_version=rllib_version,
        params={name: _value(text) for name, text in _pairs(param, "--param").items()},
        bounds=None if bounds is None else _bounds(bounds),
        gamma=gamma,
        lambda_=lambda_,
        roles=_pairs(role, "--role"),
        time_axis=time_axis,
        ignore=ignored,
    )


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the settings options, in place of its keyword `settings`."""
    shared = inspect.signature(_settings).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]

    @wraps(command)
    def wrapper(**given: Any) -> None:
        settings = _settings(**{name: given.pop(name) for name in shared})
        command(**given, settings=settings)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def _pairs(texts: list[str] | None, option: str) -> dict[Any, str]:
    if any("=" not in text for text in texts or ()):
        raise BadParameter("write it as NAME=VALUE.", param_hint=option)
    return dict(text.split("=", 1) for text in texts or ())


def _value(text: str) -> Any:
    if ":" in text:
        return _bounds(text)
    try:
        return json.loads(f"[{text}]" if "," in text and "[" not in text else text.lower())
    except ValueError:
        return text


def _bounds(text: str) -> tuple[tuple[int, int], ...]:
    try:
        return tuple((int(a), int(b)) for a, b in (pair.split(":") for pair in text.split(",")))
    except ValueError:
        raise BadParameter("write it as 0:128,128:256.", param_hint="--bounds") from None
