"""What a source's single values declare about its batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from batchviz.layouts.names import plain_name
from batchviz.model import Claims, Tree
from batchviz.model.tree import attributes, members

_DISCOUNTS = ("gamma", "gae_lambda")
# What people call them, in a plain name.
_DISCOUNT_OF_NAME = {
    **dict.fromkeys(("gamma", "discount_factor"), "gamma"),
    **dict.fromkeys(("gae_lambda", "lambda", "lambda_", "lam", "lmbda", "gae_lam"), "gae_lambda"),
}
_HOLDERS = ("config", "cfg", "arg", "hparam", "hyperparameter", "param", "setting", "meta")


def claims_of(fields: Mapping[Any, Tree]) -> Claims:
    """The padding, the discounts and the likeliest slicing rule that `fields` declare."""
    discounts = {name: _single(fields[name]) for name in _DISCOUNTS if name in fields}
    padded, longest = (_single(fields.get(name)) for name in ("zero_padded", "max_seq_len"))
    return Claims(
        zero_padded=None if padded is None else bool(padded),
        max_seq_len=int(longest) if longest is not None and 0 < longest < 2**31 else None,
        settings={name: value for name, value in discounts.items() if value is not None},
        usual_rule="rllib.loaded_batch" if {"seq_lens", "state_in_0"} <= fields.keys() else "fixed",
    )


def discounts_beside(fields: Mapping[Any, Tree]) -> dict[str, float]:
    """The gamma and lambda among `fields`, or in a part of them such as `config` or `args`."""
    holders = [part for key, part in fields.items() if plain_name(str(key)) in _HOLDERS]
    found = {}
    for table in (*(members(part) or attributes(part) for part in holders), fields):
        for key, tree in table.items():
            name = _DISCOUNT_OF_NAME.get(plain_name(str(key)))
            if name and (value := _single(tree)) is not None and 0 <= value <= 1:
                found[name] = value
    return found


def _single(value: Tree) -> float | None:
    is_number = isinstance(value, int | float | np.generic | np.ndarray) and np.ndim(value) == 0
    return float(value) if is_number and np.asarray(value).dtype.kind in "biuf" else None
