"""What an unusual name suggests, such as `mb_rewards`, `s2` or `not_terminal`.

Unlike a usual name, a hint counts only if the column's data fits the role.
"""

import re
from functools import lru_cache
from itertools import takewhile

from batchviz.layouts.names import NEXT_WORDS, role_of
from batchviz.model import Role

_WORDS = {
    Role.OBSERVATION: "s o ob obs obses observation state st image img pixel frame screen board "
    "feature context ctx",
    Role.ACTION: "a u ac act action move choice control ctrl command decision",
    Role.REWARD: "r rew rwd reward payoff",
    Role.DONE: "d done end ended finished fin over last new",
    Role.TERMINATED: "term terminal terminated termination dw dead",
    Role.TRUNCATED: "trunc truncated truncation timeout",
    Role.NOT_DONE: "nd notdone nonterminal nonterm continue cont pcont alive discount disc gamma",
    Role.EPISODE_START: "first start",
    Role.VALUE: "v vf val value vpred critic baseline",
    Role.ADVANTAGE: "adv advantage gae",
    Role.VALUE_TARGET: "g ret return rtg target",
    Role.LOG_PROB: "lp logp logprob logpi logpac loglikelihood",
    Role.LOGITS: "logit",
    Role.SEQ_LENS: "len length",
}
_ROLE_OF_WORD = {word: role for role, words in _WORDS.items() for word in words.split()}
_NEXT = {*NEXT_WORDS, "n", "p", "tp"}
_EARLIER = {"prev", "previous", "old", "last", "pre", "before", "tm"}
_CURRENT = {"current", "cur", "curr"}
_OF_PARTS = (Role.OBSERVATION, Role.NEXT_OBSERVATION, Role.ACTION)
_NOT = {"not", "non", "no"}
_RECURRENT = "hidden|lstm|rnn|gru|recurrent|core|carry|cell|h|c|hx|cx"
# A name with one of these words is about something other than a step's own experience.
_OTHER = re.compile(
    rf"{_RECURRENT}|initial|init|final|total|cum(ulative)?|mean|avg|sum|std|var|sigma|mu|max|min|"
    r"priority|prioritie|prio|weight|indexe?|indice|idxe?|id|time|"
    r"timestamp|entropy|q|prob|neglogp\w*|cost|seed|loss|error|epsilon|bad|goal|mask|success|"
    r"pad(ded|ding)?|entry|propensity|propensitie"
)
# A name of these words alone labels a step, as `player` and `episode_number` do.
_LABELS = re.compile(
    "agent|player|env|worker|ep(isode)?|run|trial|game|num(ber)?|global|step|iter(ation)?"
)
_AUXILIARY = re.compile(
    "int|intrinsic|bonu|shap(ed|ing)|aux|expected|pred(icted)?|norm(alized)?|scaled|clipped|"
    "discounted|priv(ileged)?|critic|shared?|global|raw|noise|greedy|expert|teacher|legal|available|"
    "name|label|str|text|episod(e|ic)|running"
)
# A plant's inputs. A sensor may measure them too, so they count only if nothing else is the action.
_ACTUATORS = re.compile("force|torque|tau|thrust|throttle|steer(ing)?|brake|cmd|voltage|pwm|duty")
# A robot has an arm too, and a game a click, so these count only as whole names.
_BANDIT = {
    Role.ACTION: re.compile("((chosen|selected|pulled) )?arm( (id|idx|index|chosen|pulled))?"),
    Role.REWARD: re.compile("click(ed)?|conversion|converted"),
}
# These name a whole observation. The other words for one name what a single sensor gives.
_WHOLE_OBSERVATION = {"s", "o", "ob", "obs", "obses", "observation", "state", "st", "feature"}
# `episode_return` is a tally so far, and no target for a critic.
_RUNNING = {"episode", "episodic", "running"}
_ONCE = re.compile(f"{_RECURRENT}|initial|init|last|final")


@lru_cache(maxsize=1 << 12)
def hinted_role(name: str) -> Role | None:
    """The role that a name suggests, usual or not."""
    if usual := role_of(name):
        return usual
    if "/" in name:
        return _grouped_hint(*name.rsplit("/", 1))
    words = _words(name)
    if numbered := re.fullmatch(r"(.*(?:state|action))_?(?:id|idx|index)s?", name, re.IGNORECASE):
        return hinted_role(numbered[1])
    if is_about_something_else(name):
        return None
    if len(words) == 1 and words[0] in ("ns", "sp", "nobs", "nextobs", "nextstate"):
        return Role.NEXT_OBSERVATION
    roles = [_ROLE_OF_WORD[word] for word in words if word in _ROLE_OF_WORD]
    if words[-1:] == ("feature",) and roles[1:]:
        roles.pop()
    if Role.OBSERVATION in roles and set(roles) <= {Role.OBSERVATION, Role.DONE}:
        # `s2`, `s_` and `s'` follow `s`, but `state_feature_2` is a part of a state.
        is_marked = re.search(r"(_|'|(?<![_\d])2)(_[a-z]+)?$", name)
        return Role.NEXT_OBSERVATION if is_marked or _NEXT & set(words) else Role.OBSERVATION
    # `a_tm1` is the action of the row in Acme's names, as `o_tm1` is its observation.
    other_times = (_EARLIER - {"tm"}) | _CURRENT | {"next"}
    if not roles or (other_times.intersection(words) and roles[-1] is not Role.DONE):
        return roles[-1] if "old" in words and roles else None
    if "next" in words or (roles[-1] is Role.VALUE_TARGET and _RUNNING.intersection(words)):
        return None
    if roles[0] is Role.REWARD and roles[-1] is Role.ACTION:  # `reward_ctrl` is a part of a reward.
        return Role.REWARD
    if _NOT & set(words) and roles[-1] in (Role.DONE, Role.TERMINATED):
        return Role.NOT_DONE
    return Role.LOG_PROB if Role.LOG_PROB in roles else roles[-1]


def _grouped_hint(group: str, own: str) -> Role | None:
    """The hint of `obs/position` is that of `obs`, and the hint of `outcome/r` that of `r`."""
    if (role := hinted_role(group)) not in (None, Role.STEP_NUMBER):
        return role
    role = hinted_role(own)
    is_next = role is Role.OBSERVATION and not NEXT_WORDS.isdisjoint(_words(group))
    return Role.NEXT_OBSERVATION if is_next else role


@lru_cache(maxsize=1 << 12)
def is_about_something_else(name: str) -> bool:
    """Whether a name tells of a statistic, a recurrent state, a priority, an index or the like."""
    words = _words(name.rpartition("/")[2])
    return any(map(_OTHER.fullmatch, words)) or (bool(words) and all(map(_LABELS.fullmatch, words)))


def is_auxiliary(name: str) -> bool:
    """Whether a name is such as `intrinsic_reward`, which yields to one such as `task_reward`."""
    return any(map(_AUXILIARY.fullmatch, _words(name)))


def is_actuator(name: str) -> bool:
    """Whether a name is such as `torque` or `cmd_left`."""
    return any(map(_ACTUATORS.fullmatch, _words(name)))


def bandit_role(name: str) -> Role | None:
    """The role that a name such as `arm` or `click` has in a bandit's log."""
    words = " ".join(_words(name))
    return next((role for role, names in _BANDIT.items() if names.fullmatch(words)), None)


def is_whole_observation(name: str) -> bool:
    """Whether a name is such as `ob_buf`, and not such as `image` or `joint_angles`."""
    return not _WHOLE_OBSERVATION.isdisjoint(_words(name))


def is_about_rewards(name: str) -> bool:
    """Whether a name has a word for a reward, as `total_reward` has."""
    return any(_ROLE_OF_WORD.get(word) is Role.REWARD for word in _words(name))


def remoteness(name: str) -> tuple[bool, int]:
    """Sorts names that hint at one role, the plainest first: `r`, `r_ctrl`, `r_intrinsic`."""
    return is_auxiliary(name), sum(word != "t" for word in _words(name))


def are_alike(name: str, other: str) -> bool:
    """Whether two names are as plain in other words. `a` and `a2` are a step's and the next's."""
    is_later = not _NEXT.isdisjoint({*_words(other)} - {*_words(name)})
    return remoteness(name) == remoteness(other) and _words(name) != _words(other) and not is_later


def are_kin(name: str, other: str) -> bool:
    """Whether two names are of parts of one thing, as `action_arm` and `action_gripper` are."""
    shared = "_".join(takewhile(other.split("_").__contains__, name.split("_")))
    is_other_time = any(is_shifted(each.removeprefix(shared)) for each in (name, other))
    return are_alike(name, other) and hinted_role(shared) is hinted_role(name) and not is_other_time


def is_variant(name: str) -> bool:
    """Whether a name ends as `obs_raw` or `state_prev` do, which are whole observations."""
    last = name.rpartition("_")[2]
    return is_auxiliary(last) or is_shifted(last) or is_about_something_else(last)


def name_before(name: str) -> str:
    """The `speed` of `next_speed`, `speed_after` or `speed'`; empty for any other name."""
    words = "|".join(NEXT_WORDS)
    own = re.sub(rf"(?i)^({words})[_ .]|[_ .]({words}|tp1)$|'$", "", name)
    return "" if own == name else own


def is_shifted(name: str) -> bool:
    """Whether a name tells of an earlier or a later step, as `prev_action` does."""
    return not (_EARLIER | _CURRENT | NEXT_WORDS | {"tp"}).isdisjoint(_words(name))


def is_not_per_step(name: str) -> bool:
    """Whether a name is of something that is kept once for many steps, such as `init_hidden`."""
    return any(map(_ONCE.fullmatch, _words(name.rpartition("/")[2])))


def is_validity(name: str) -> bool:
    """Whether a name is such as `valid` or `is_filled`, which tells the slots that hold a step."""
    words = set(_words(name)) - {"i", "mask", "flag", "step", "slot", "row"}
    return len(words) == 1 and words <= {"valid", "filled", "occupied", "written", "used"}


def is_position(path: str) -> bool:
    """Whether a column has no name, but only a place in a tuple or a matrix."""
    return bool(re.fullmatch(r"(arr_)?\d+(/.*)?|.*\[(.*, )?\d+(:\d+)?\]", path))


def is_first_position(path: str) -> bool:
    """Whether a column has no name, and comes first, as the `s` of `(s, a, r)` does."""
    return bool(re.fullmatch(r"(arr_)?0(/.*)?|.*\[(.*, )?0(:\d+)?\]", path))


def is_earlier(name: str) -> bool:
    """Whether a name is such as `prev_state`, beside which a plain `state` is the next one."""
    return not _EARLIER.isdisjoint(_words(name))


def is_numbered_after(name: str, other: str) -> bool:
    """Whether the names are such as `obs2` and `obs1`, `state1` and `state0`, or `o_2` and `o`."""
    pairs = ((r"_?2", ""), ("2", "1"), ("1", "0"))
    return name != other and any(re.sub(own, earlier, name) == other for own, earlier in pairs)


def stem(name: str) -> str:
    """A name without the number that makes it one part of a vector: `state_feature_0`."""
    return re.sub(r"((?<=[A-Za-z])[_.\[]?|(?<=[A-Za-z]\d)[_.\[])\d+\]?$", "", name)


def head(name: str) -> str:
    """The `next_state` of `next_state_speed`; empty if a name is no such part of something."""
    words = re.split(r"(?<=[_ ])", name)
    for count in range(len(words) - 1, 0, -1):
        own = _words("".join(words[:count]))
        start = "".join(words[:count])[:-1]
        tells = all(
            w in _NEXT | _EARLIER | _CURRENT or _ROLE_OF_WORD.get(w) in _OF_PARTS for w in own
        )
        if tells and (role := hinted_role(start)) in _OF_PARTS:
            # `action_prob` is about the action, but `state_v` is a part of the state.
            is_other = role is Role.ACTION or hinted_role(name) in _OF_PARTS
            return "" if is_other and hinted_role(name) is not role else start
    return ""


@lru_cache(maxsize=1 << 12)
def _words(name: str) -> tuple[str, ...]:
    """A name's words in lower case and the singular, with `log_prob` as one."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    words = re.findall(
        "[a-z]+", re.sub(r"log_(?=[pl])", "log", re.sub("(reward|return)s?_to_go", "rtg", spaced))
    )
    return tuple(w if w in _ROLE_OF_WORD or w == "ns" else w.removesuffix("s") for w in words)
