"""The log of a vector environment, whose values have a leading axis with one entry for each env."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from ..labels import Event, Part
from ..recorder import Recorder
from ..shape_spec import (
    ShapeSpec,
    fits,
    map_shapes,
    shapes_in,
    spec_of_space,
    spec_of_value,
    written_space,
)
from ..snapshots import class_names
from .single import SINGLE_AGENT, StepLog, unwrapped
from .track import MAX_BYTES, Track

# These return a dict, and declare the space of one of its keys: Isaac Lab's `DirectRLEnv`
# ("policy"), and IsaacGymEnvs' `VecTask` and rl_games' wrappers ("obs").
_DECLARED_KEYS = ("policy", "obs")


def env_count(env: Any) -> int:
    """Return how many envs `env` says that it steps at once, or 0 if it does not say."""
    inner = unwrapped(env)
    if _is_pool(inner):
        return int(inner.config["batch_size"] or inner.config["num_envs"])
    # Asking a wrapper for an attribute that it lacks makes Gymnasium 0.29 print a warning.
    count = getattr(env, "__dict__", {}).get("num_envs") or getattr(inner, "num_envs", None)
    return int(count) if isinstance(count, Integral) else 0


def _is_pool(env: Any) -> bool:
    return "EnvPoolMixin" in class_names(type(env))


class VectorStepLog(StepLog):
    """Checks the whole vector at once, and saves the steps of the first env that is at fault.

    Libraries disagree on what `observation_space` describes: the whole vector (Gymnasium, Isaac
    Lab) or one env (envpool, Stable-Baselines3). The first observation settles it.
    """

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self._count = 0  # The length of the leading axis, or 0 if there turns out to be none.
        self._env_spec: ShapeSpec = None
        self._is_pool = False

    def on_step(self, env: Any, action: Any, result: Any) -> bool:
        """Check what `step` returned for all envs."""
        track = self._tracks.get(SINGLE_AGENT)
        if self._is_pool and track:  # A pool steps only the envs that it is asked to.
            try:
                self._count = len(result[1])
            except Exception as error:
                self._fail(env, repr(error))
            track.spec = _with_axis(self._env_spec, self._count)
        return super().on_step(env, action, result)

    def _has_info(self, env: Any, result: Any) -> bool:
        if "VecEnv" in class_names(type(env)):
            return False
        # Gymnasium's `DictInfoToList` gives a list with a dict for each env.
        if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], list):
            return all(isinstance(info, dict) for info in result[1])
        return super()._has_info(env, result)

    def _spec(self, env: Any, agent: Any, first: Any) -> ShapeSpec:
        """Return the spec of the whole vector, and note that of one env."""
        space, count = self._space(env, agent, first), env_count(env)
        if space is None:
            spec = super()._spec(env, agent, first)
        else:
            spec = _under_declared_key(spec_of_space(space), first, count)
        self._is_pool = False
        if space is not None and _is_pool(unwrapped(env)) and not fits(first, spec):
            self._is_pool = True
            self._count, self._env_spec = _leading_length(first) or count, spec
        elif _describes_vector(env, spec, first, count):
            self._count, self._env_spec = count, _without_axis(spec)
        elif fits(first, spec):  # A wrapper has taken the axis away, or `num_envs` is no axis.
            self._count = 0
            return spec
        else:
            self._count, self._env_spec = count, spec
        return _with_axis(self._env_spec, self._count)

    def _save(self, env: Any, bad_agents: list[Any], context: dict[str, Any]) -> None:
        if not self._count:
            super()._save(env, bad_agents, context)
            return
        vector = self._tracks[SINGLE_AGENT]
        index = self._first_bad_env(vector)
        batch = {SINGLE_AGENT: [self._track_of_env(vector, index).as_episode()]}
        settings = {}
        if self._space(env, SINGLE_AGENT, None) is not None:
            settings["observation_space"] = written_space(self._env_spec)
        context = {**context, "env_index": index, "num_envs": self._count}
        self.recorder.save(batch, Part.STEPS, Event.BAD_STEP, settings, **context)

    def _first_bad_env(self, vector: Track) -> int:
        """Return the index of the first env whose part of the latest step has its fault."""
        for index in range(self._count):
            row = _select(vector.rows[-1], index, self._count)
            track = Track(row[0], self._env_spec, 0, MAX_BYTES)
            track.rows.append(row)
            if track.fault() == vector.fault():
                return index
        return 0

    def _track_of_env(self, vector: Track, index: int) -> Track:
        """Return one env's rows since it last reset itself, numbered by the vector's steps."""
        rows = [_select(row, index, self._count) for row in vector.rows]
        # An env resets in the step that ends an episode or in the next one. Either way, the
        # observation of that next step is in the new episode.
        ends = [n for n, row in enumerate(rows[:-1]) if _is_set(row[3]) or _is_set(row[4])]
        start = ends[-1] + 1 if ends else 0
        if vector.fault() == "reward":  # A reward needs the observation before it.
            start = min(start, len(rows) - 2)
        track = Track(rows[start][0], self._env_spec, vector.episode, MAX_BYTES)
        track.rows.extend(rows[start + 1 :])
        track.steps = vector.steps
        return track


def _describes_vector(env: Any, spec: ShapeSpec, first: Any, count: int) -> bool:
    """Return whether a spec already has the leading axis, and is not just one env's."""
    if {shape[:1] for shape in shapes_in(spec)} != {(count,)}:
        return False
    # One env's observation may happen to have as many entries as there are envs.
    if "VecEnv" in class_names(type(env)):
        return False
    return not fits(first, _with_axis(spec, count))


def _under_declared_key(declared: ShapeSpec, first: Any, count: int) -> ShapeSpec:
    """Return the declared spec, or a dict of specs if it describes just one key of `first`.

    The other keys must keep the shapes that they have in `first`.
    """
    if isinstance(declared, dict) or not isinstance(first, dict):
        return declared
    fields = first["items"] if "__object__" in first else first
    key = next((key for key in _DECLARED_KEYS if key in fields), None)
    if key is None:
        return declared
    seen = spec_of_value(fields)
    if fits(fields[key], _with_axis(declared, count)):  # What is declared is one env's.
        declared = _with_axis(declared, count)
    return {**seen, key: declared}


def _with_axis(spec: ShapeSpec, count: int) -> ShapeSpec:
    return map_shapes(spec, lambda shape: (count, *shape))


def _without_axis(spec: ShapeSpec) -> ShapeSpec:
    return map_shapes(spec, lambda shape: shape[1:])


def _leading_length(value: Any) -> int:
    """Return the length of the first array in a value, or 0 if it has none."""
    return next((shape[0] for shape in shapes_in(spec_of_value(value)) if shape), 0)


def _select(value: Any, index: int, count: int) -> Any:
    """Return one env's part of a value. What has no axis of `count` entries is returned whole."""
    if isinstance(value, dict):
        fields = value["items"] if "__object__" in value else value
        return {key: _select(part, index, count) for key, part in fields.items()}
    if isinstance(value, tuple):
        return tuple(_select(part, index, count) for part in value)
    has_axis = isinstance(value, list) or getattr(value, "ndim", 0) > 0
    return value[index] if has_axis and len(value) == count else value


def _is_set(flag: Any) -> bool:
    return bool(flag.any() if hasattr(flag, "any") else flag)
