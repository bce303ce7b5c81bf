"""The roles that have been given so far, and the fields that are still to be had."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from batchviz.layouts.inference.hints import head, is_about_something_else, is_variant, stem
from batchviz.layouts.inference.sample import Field, Sample
from batchviz.layouts.names import role_of
from batchviz.model import Role
from batchviz.model.schema import Basis, Decision
from batchviz.model.words import code

# These words mostly tell of something else, but a switch that is named so may be a done flag.
_FLAG_NAME = re.compile(r"(?!bad|action|prev|next)\w*(mask|final)s?")


class Assignment:
    """The state of the search for roles.

    Attributes:
        sample: Of the batch with the roles so far.
        chosen: The user's roles.
        decisions: One for each role that was given here.
        doubt: Why another reading is about as likely, if one is.
        names: For each field, the name of the dict, tuple or spread-out vector that it is part of,
            or else its own.
    """

    def __init__(self, sample: Sample, chosen: Mapping[Role, str]) -> None:
        self.sample, self.chosen = sample, chosen
        self.decisions: dict[str, Decision] = {}
        self.doubt = ""
        self._set_aside: set[Field] = set()
        self.has_usual_names = not sample.batch.missing_roles
        self._depth = min((len(field.column.keys) for field in sample.fields), default=1)
        self.names = _group_names(sample.fields, self._depth)

    @property
    def by_path(self) -> dict[str, Role | None]:
        """Each column's role so far."""
        return {path: column.role for path, column in self.sample.batch.columns.items()}

    def has(self, *roles: Role) -> bool:
        """Whether a column has any of these roles."""
        return bool(self.sample.batch.columns_with(*roles))

    def is_free(self, role: Role) -> bool:
        """Whether no column has the role, and the user has not said that none does."""
        return role not in self.chosen and not self.has(role)

    def give(self, role: Role, fields: Sequence[Field], basis: Basis, reason: str) -> None:
        """Gives a role that is still free to these fields."""
        if self.is_free(role):
            self.move(role, fields, basis, reason)

    def move(self, role: Role, fields: Sequence[Field], basis: Basis, reason: str) -> None:
        """Gives a role to these fields, in place of any that is not the user's."""
        batch = self.sample.batch
        paths = [f.path for f in fields if batch.columns[f.path].role not in self.chosen]
        if paths:
            self.sample = self.sample.on(batch.with_roles(dict.fromkeys(paths, role)))
            self.decisions[role] = Decision(None, basis, reason)

    def doubt_between(self, role: Role, chosen: Field, rivals: Sequence[Field]) -> None:
        """Puts a role in doubt if a field with other values fits it as well as the chosen one."""
        for rival in rivals:
            if not np.array_equal(rival.cells, chosen.cells):
                self.doubt = f"{code(rival.path)} could as well be the {role}"
                return

    def set_aside(self, fields: Sequence[Field]) -> None:
        """Leaves fields of the next step, such as SARSA's next action, with no role for good."""
        self._set_aside.update(fields)
        batch = self.sample.batch
        paths = [f.path for f in fields if batch.columns[f.path].role not in self.chosen]
        self.sample = self.sample.on(batch.with_roles(dict.fromkeys(paths)))

    def unknown(self) -> list[Field]:
        """The fields with no role."""
        columns = self.sample.batch.columns
        return [field for field in self.sample.fields if columns[field.path].role is None]

    def candidates(self) -> list[Field]:
        """The fields with no role, less those that most steps lack or whose names rule them out."""
        named = (field for field in self.unknown() if not _is_something_else(field.column.keys))
        return [
            field for field in named if not field.is_mostly_missing and field not in self._set_aside
        ]

    def switches(self) -> list[Field]:
        """The fields with no role that may be done flags."""
        possible = set(self.candidates())
        named = (f for f in self.unknown() if f in possible or _FLAG_NAME.fullmatch(f.path))
        return [field for field in named if field.is_switch]

    def is_outermost(self, field: Field) -> bool:
        """Whether no field is less nested. Deeper ones are parts of an observation or an info."""
        return len(field.column.keys) == self._depth

    def parts_with(self, field: Field) -> list[Field]:
        """The field with the other parts of its dict, its tuple or its spread-out vector."""
        return [each for each in self.sample.fields if self.names[each] == self.names[field]]


def _group_names(fields: Sequence[Field], depth: int) -> dict[Field, str]:
    """The name of what each field is part of.

    Scalars such as `x_0` and `x_1` are one vector, as are `state_speed` and `state_angle`. But `s1`
    and `s2` may be two whole states.
    """
    own = {field: field.column.keys[depth - 1] for field in fields}
    stems = {
        f: stem(name) for f, name in own.items() if f.is_scalar and stem(name) not in ("", name)
    }
    counts = Counter(stems.values())
    for field, name in stems.items():
        is_pair_of_states = counts[name] == 2 and field.is_whole and own[field][-2].isalpha()
        if counts[name] > 1 and name != "arr" and not is_pair_of_states:
            own[field] = name
    # A spread-out vector may itself be one part, as `obs_price_0` is beside `obs_position`.
    single = (field for field in fields if len(field.column.keys) == depth and field.is_scalar)
    heads = {
        field: head(own[field])
        for field in single
        if not field.column.role
        and (own[field] == field.column.keys[-1] or not is_variant(own[field]))
    }
    counts = Counter(heads.get(field) or name for field, name in own.items())
    whole = {field.column.keys[depth - 1] for field in fields}
    return own | {f: name for f, name in heads.items() if counts[name] > 1 and name not in whole}


def _is_something_else(keys: Sequence[str]) -> bool:
    """Whether a name tells of a statistic, of another step, or of a role that is taken."""
    is_shifted = any(key.startswith(("prev_", "next_")) for key in keys)
    return is_shifted or bool(role_of(keys[0])) or any(map(is_about_something_else, keys))
