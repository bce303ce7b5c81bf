"""What the user, or a capture, says about the trainer."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from batchviz.formats.tokenizer import eos_ids_at
from batchviz.layouts import named_role
from batchviz.model import Role, SettingsError
from batchviz.model.assumptions import split_assumptions
from batchviz.model.words import code
from batchviz.slicing import RULES

CUTTING = ("rule", "size", "num_shards", "bounds")
"""The settings that ask for another way of slicing, where the rest of `SLICING` refine one."""
SLICING = (*CUTTING, "rllib_version", "params")
LAYOUT = ("roles", "time_axis", "assume")
"""The settings that decide how a tree is read, where the others decide how it is checked."""
_WRONG = "Wrong setting: "
_SPELLINGS = {"lambda": "lambda_", "lam": "lambda_", "gae_lambda": "lambda_", "role": "roles"}
_MOST_TOKEN_ID = 2**32 - 1


@dataclass(frozen=True)
class Settings:
    """Every setting is optional. Each is the command-line option of the same name.

    Attributes:
        rule: A name in `batchviz.slicing.RULES`.
        params: The rule's other parameters.
        bounds: `(start, stop)` of each slice, in place of a rule.
        roles: The column for a role, such as `{"reward": "r"}`. An empty name means "none".
        ignore: Codes of checks to leave out.
        assume: Decisions of the Schema, such as `{"axes": "env,time", "flags": "first"}`.
        eos_id: The token ids that end a language model's response; one may be given bare.
    """

    rule: str | None = None
    size: int | None = None
    num_shards: int | None = None
    rllib_version: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    bounds: tuple[tuple[int, int], ...] | None = None
    gamma: float | None = None
    lambda_: float | None = None
    roles: Mapping[Role, str] = field(default_factory=dict)
    time_axis: int | None = None
    ignore: tuple[str, ...] = ()
    assume: Mapping[str, Any] = field(default_factory=dict)
    eos_id: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        try:
            normal = self._normalized()
        except (TypeError, ValueError, AttributeError) as error:
            raise SettingsError(f"{_WRONG}{error}") from None
        for name, value in normal.items():
            object.__setattr__(self, name, value)

    def __hash__(self) -> int:
        return hash((self.rule, self.size, self.num_shards, self.gamma, self.lambda_, self.ignore))

    @classmethod
    def from_dict(cls, given: Mapping[str, Any] | None) -> "Settings":
        """Settings from keywords, or from what `to_dict` gave."""
        values = {_SPELLINGS.get(name, name): value for name, value in (given or {}).items()}
        if unknown := values.keys() - _NAMES:
            known = ", ".join(_NAMES)
            raise SettingsError(f"There is no setting {code(min(unknown))}. There are: {known}.")
        return cls(**{name: value for name, value in values.items() if value is not None})

    @classmethod
    def recorded(cls, claimed: Mapping[str, Any]) -> "Settings":
        """What a source says of its trainer. A setting that makes no sense counts as unsaid."""
        return cls._sifted(claimed)[0]

    @classmethod
    def objections(cls, claimed: Mapping[str, Any]) -> list[str]:
        """Why each of the settings that `recorded` leaves out makes no sense."""
        return cls._sifted(claimed)[1]

    @classmethod
    def _sifted(cls, claimed: Mapping[str, Any]) -> tuple["Settings", list[str]]:
        values = {_SPELLINGS.get(name, name): v for name, v in claimed.items() if v is not None}
        settings, objections = cls(), []
        for name in filter(values.__contains__, _NAMES):
            try:
                settings = replace(settings, **{name: values[name]})
            except SettingsError as error:
                objections.append(_objection(name, values[name], error))
        if "rule" in values and not settings.rule:  # Its size must not go to another rule.
            settings = replace(settings, size=None, num_shards=None)
        return settings, objections

    def to_dict(self) -> dict[str, Any]:
        """The settings that are given, as plain data."""
        values = {name: getattr(self, name) for name in _NAMES}
        return {name: value for name, value in values.items() if value not in (None, (), {})}

    def differences(self, other: "Settings") -> set[str]:
        """The names of the settings whose values differ from `other`'s."""
        return {name for name in _NAMES if getattr(self, name) != getattr(other, name)}

    def over(self, recorded: "Settings") -> "Settings":
        """These settings, with `recorded` ones where they are silent.

        Slicing settings go together: another rule, or bounds, keeps none of the old parameters.
        """
        defaults = recorded.to_dict()
        if not defaults:
            return self
        if self.bounds or self.rule not in (None, recorded.rule):
            kept = ("size", "rllib_version") if self.rule else ()
            defaults = {k: v for k, v in defaults.items() if k in kept or k not in SLICING}
        if recorded.bounds and (self.size is not None or self.num_shards is not None):
            defaults = {name: value for name, value in defaults.items() if name not in SLICING}
        merged = {
            "params": {**defaults.get("params", {}), **self.params},
            "assume": {**recorded.assume, **self.assume},
            "roles": {**recorded.roles, **self.roles},
            "ignore": (*recorded.ignore, *self.ignore),
        }
        return Settings(**{**defaults, **self.to_dict(), **merged})

    def _normalized(self) -> dict[str, Any]:
        """The fields in the one form in which they are kept, so that equal settings compare equal.

        Numbers become plain ones, bounds pairs, and the keys of `roles` members of `Role`. Roles
        and discounts that were given in `assume` move to their own fields, unless those are set.

        Raises:
            ValueError: A value is out of range, or two settings exclude each other.
        """
        if self.rule is not None and self.rule not in RULES:
            raise ValueError(f"there is no rule {code(self.rule)}; there are {', '.join(RULES)}.")
        if self.bounds is not None and self.rule and not RULES[self.rule].parameter_for("bounds"):
            raise ValueError("give either bounds or a rule, not both.")
        if self.bounds is not None and self.size is not None:
            raise ValueError("give either bounds or a size, not both.")
        assumed, own = split_assumptions(self.assume)
        roles = {**own["roles"], **self.roles}
        gamma = own.get("gamma") if self.gamma is None else self.gamma
        lambda_ = own.get("lambda_") if self.lambda_ is None else self.lambda_
        ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        eos_ids = [each for each in np.ravel(self.eos_id).tolist() if each is not None]
        return {
            "size": _number("size", self.size, int, np.inf),
            "num_shards": _number("num_shards", self.num_shards, int, np.inf),
            "time_axis": _number("time_axis", self.time_axis, int, 1),
            "gamma": _number("gamma", gamma, float, 1),
            "lambda_": _number("lambda", lambda_, float, 1),
            "rllib_version": self.rllib_version and str(self.rllib_version),
            "params": {str(name): np.asarray(v).tolist() for name, v in self.params.items()},
            "bounds": None if self.bounds is None else pairs_of(self.bounds),
            "roles": {named_role(role): str(path) for role, path in roles.items()},
            "assume": assumed,
            "eos_id": tuple(_number("eos_id", each, int, _MOST_TOKEN_ID) for each in eos_ids),
            "ignore": tuple(sorted(set(map(str, ignore)))),
        }


_NAMES = tuple(setting.name for setting in fields(Settings))


def with_eos_ids(given: Mapping[str, Any]) -> dict[str, Any]:
    """The user's keywords, with a `tokenizer` replaced by its EOS ids unless those are given.

    A path is no field of `Settings`, since those also come from links, captures and reports, and
    nothing that those name is opened.
    """
    values = dict(given)
    if (path := values.pop("tokenizer", None)) is None:
        return values
    if not isinstance(path, str | os.PathLike):
        raise SettingsError(f"{_WRONG}tokenizer is the path of a `tokenizer.json`.")
    ids = eos_ids_at(os.fspath(path))
    return values if np.size(values.get("eos_id", ())) else values | {"eos_id": ids}


def _objection(name: str, value: Any, error: SettingsError) -> str:
    """Why a recorded setting is left out, for a reader who did not give it."""
    if name == "rule" and isinstance(value, str):
        return f"The recorded rule {code(value)} is not loaded; to slice by it, give its plug-in."
    reason = str(error).removeprefix(_WRONG)
    return f"The recorded setting `{name.rstrip('_')}` is left out: {reason}"


def pairs_of(bounds: Any) -> tuple[tuple[int, int], ...]:
    """`(start, stop)` pairs, from pairs or from text such as `0:128, 128:256`."""
    if isinstance(bounds, str):
        words = re.split(r"[,;\s]+", re.sub(r"\s*:\s*", ":", bounds).strip(" ,;"))
        bounds = (word.split(":") for word in words)
    try:
        return tuple((int(start), int(stop)) for start, stop in bounds)
    except (TypeError, ValueError, OverflowError):
        raise SettingsError("Write bounds as pairs of whole numbers: 0:128,128:256.") from None


def _number(name: str, value: Any, kind: type, most: float) -> Any:
    if value is None:
        return None
    is_number = isinstance(value, Real) and np.isfinite(float(value))
    if not is_number or not 0 <= value <= most or kind(value) != value:
        what = "a whole number" if kind is int else "a number"
        span = "0 or more" if most == np.inf else f"from 0 to {most}"
        raise ValueError(f"{name} must be {what}, {span}, not {code(value)}.")
    return kind(value)
