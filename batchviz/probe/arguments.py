"""Catching mistakes in a Recorder's arguments, before a run's captures go astray."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

# All that `batchviz.settings` takes. The probe cannot import it, so a test compares the two.
CHECK_SETTINGS = (
    "rule",
    "size",
    "num_shards",
    "rllib_version",
    "params",
    "bounds",
    "gamma",
    "lambda_",
    "roles",
    "time_axis",
    "ignore",
    "assume",
    "eos_id",
    "lambda",
    "lam",
    "gae_lambda",
    "role",
)
SETTINGS = (*CHECK_SETTINGS, "observation_space", "action_space", "policies")
# Every role and every usual name of one, as `plain_role` spells it. A test compares these too.
_ROLE_NAMES = (
    "act action actiondistinput actionlogp actionlogprob actionmask adv advantage agentid "
    "agentindex attentionmask config cuseqlen done envid envidx envindex episode episodeid "
    "episodeindex episodestart epsid frameindex groupid info inputid isfirst isinit islast "
    "isterminal logit logp logprob lossmask mask meta metadata metainfo newob nextob "
    "nextobservation nextstate notdone ob observation obsnext oldlogprob oldvalue prompt "
    "promptid responsemask return rew reward samplelogprob seqlen state statein stateout "
    "statevalue step stepcount stepnumber t terminal terminated termination timeout timestep "
    "tokenlevelreward trajid truncated truncation uid value valuetarget vfpred "
    "logprob:reference logprob:rollout mask:prompt mask:response mask:tool position removed "
    "responselength reward:part reward:score statu text:prompt text:response version "
)
ROLE_NAMES = frozenset(_ROLE_NAMES.split())
_FRACTIONS = ("gamma", "lambda_", "lambda", "lam", "gae_lambda")
_COUNTS = ("size", "num_shards")
_DICTS = ("roles", "role", "params", "assume", "policies")

# Two letters at least, since C:/ is a drive. One slash, since `Path` makes one of two.
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+):/", re.IGNORECASE)
_HOST_AND_PORT = re.compile(r"(\[[0-9a-f:]+\]|[\w.-]*):\d+(?=[/?]|$)", re.IGNORECASE)

# As scp and rsync write another machine's folder: `me@box:data` or `10.0.0.1:/data`.
_REMOTE_FOLDER = re.compile(r"[\w.-]+@[\w.\[\]:-]*[a-z\]][\w.-]*:|([\w.-]+@)?[\w.-]{2,}:[/~]", re.I)


def link_in(target: str | os.PathLike[str] | None) -> str | None:
    """Return the target if it is the app's link, and None if it is a folder.

    Raises:
        ValueError: It looks like an address, but is no link that can be used. The message never
            quotes the whole target, which may hold a token.
    """
    if target is None:
        return None
    text = os.fspath(target).strip()
    scheme = _SCHEME.match(text)
    if scheme and scheme[1].lower() not in ("http", "https"):
        raise ValueError(
            f"A Recorder cannot write to {scheme[1]}://, only to a folder or to the app's link."
        )
    if scheme and not _has_address(text):
        raise ValueError("This link has no valid host and port: give it as the app prints it.")
    if scheme:
        return text
    if "?token=" in text:
        raise ValueError("This link has no scheme: start it with http://, as the app prints it.")
    if _REMOTE_FOLDER.match(text):
        raise ValueError(
            "A Recorder cannot write to a folder on another machine: give the link of an app there."
        )
    address = _HOST_AND_PORT.match(text)
    if address and isinstance(target, str):
        raise ValueError(
            f"{address[0]} has no scheme: start it with http:// for the app, or ./ for a folder."
        )
    return None


def require_valid(name: str, value: Any) -> None:
    """Raise if `batchviz.check` is sure to refuse a setting, whatever the batch and the plug-ins.

    Raises:
        TypeError: There is no setting of that name.
        ValueError: It cannot have that value.
    """
    if name not in SETTINGS:
        raise TypeError(unknown_setting(name))
    if value is None:
        return
    if name in _FRACTIONS and not 0 <= _number(value) <= 1:
        raise ValueError(f"`{name}` must be a number from 0 to 1, not {value!r}.")
    if name in _COUNTS and not (_number(value) >= 0 and _number(value).is_integer()):
        raise ValueError(f"`{name}` must be a whole number, 0 or more, not {value!r}.")
    if name == "time_axis" and _number(value) not in (0, 1):
        raise ValueError(f"`time_axis` must be 0 or 1, not {value!r}.")
    if name == "rule" and not isinstance(value, str):
        raise ValueError(f"`rule` must be the name of a rule, not {value!r}.")
    if name in _DICTS and not isinstance(value, Mapping):
        raise ValueError(f"`{name}` must be a dict, not {value!r}.")
    if name in ("roles", "role"):
        for role in value:
            if plain_role(role) not in ROLE_NAMES:
                raise ValueError(f'`{role}` is not a role; write as in {{"reward": "COLUMN"}}.')


def plain_role(name: str) -> str:
    """Return the name of a role in lower case, with no separators and no final `s`."""
    return re.sub(r"[\s_-]|s$", "", str(name).lower())


def _number(value: Any) -> float:
    """Return a value as a float, or NaN if it is no number. Text is none."""
    try:
        return math.nan if isinstance(value, (str, bytes)) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def unknown_setting(name: str) -> str:
    """Return the sentence for a name that is not in `SETTINGS`, with the nearest that is."""
    import difflib

    nearest = difflib.get_close_matches(name, (*SETTINGS, "target", "run", "max_queued_bytes"), 1)
    if nearest:
        return f"There is no setting `{name}`; did you mean `{nearest[0]}`?"
    return f"There is no setting `{name}`; there are {', '.join(SETTINGS)}."


def _has_address(link: str) -> bool:
    try:
        url = urlsplit(link)
        return bool(url.hostname) and url.port != 0 and url.username is None
    except ValueError:  # The port is no number.
        return False
