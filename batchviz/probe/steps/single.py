"""The log of a single-agent environment, which the other logs extend."""

from __future__ import annotations

import sys
from math import isfinite
from typing import Any

from ..delivery import say
from ..labels import Event, Part
from ..recorder import Recorder
from ..shape_spec import ShapeSpec, fits, is_opaque, spec_of_space, spec_of_value
from ..snapshots import class_names, number_types, snapshot
from .track import MAX_BYTES, Track

# An environment whose shape differs at every step must not fill the disk.
MAX_CAPTURES = 5
SINGLE_AGENT = "default_policy"


class StepCounter:
    """How many steps an environment has taken."""

    steps = 0


class StepLog(StepCounter):
    """Is given each reset and step of a single-agent environment, and never raises.

    The environment is an argument, not an attribute, so that the log does not keep it alive.

    Attributes:
        steps: How many steps it has been given.
        failure: A sentence on the first thing that it could not check; empty if there is none.
        is_muted: Set while a fault would repeat one that an inner environment has just saved.
        checks_nan: Cleared while a wrapper could still replace a NaN.
    """

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.steps = 0
        self.failure = ""
        self.is_muted = False
        self.checks_nan = True
        self._saved_faults: set[str] = set()
        self._episode = 0
        self._pending_action: Any = None
        self._declared: Any = None
        self._tracks: dict[Any, Track] = {}
        self._previous_tracks: dict[Any, Track] = {}
        numpy = sys.modules.get("numpy")
        self._ndarray: Any = getattr(numpy, "ndarray", None)
        self._numbers = number_types()

    def on_reset(self, env: Any, result: Any) -> None:
        """Check what `reset` returned: (observation, info), or old gym's bare observation."""
        try:
            # Trainers reset once to check an environment. That is no episode.
            if any(track.steps for track in self._tracks.values()):
                self._episode += 1
                self._previous_tracks = self._tracks
            before = self._tracks.get(SINGLE_AGENT)
            self._tracks = {}
            if before and self._is_usual_reset(env, before, result):
                self._tracks[SINGLE_AGENT] = before.restarted(result[0].copy(), self._episode)
            else:
                self._declared = getattr(env, "observation_space", None)
                self._begin(env, result[0] if self._has_info(env, result) else result)
        except Exception as error:
            self._fail(env, repr(error))

    def on_step(self, env: Any, action: Any, result: Any) -> bool:
        """Check what `step` returned: Gymnasium's five values, or old gym's four.

        All that is kept is copied, since environments and trainers reuse their arrays. This runs
        at every step, so the usual case (a short vector, and numbers) is spelled out for speed.

        Returns:
            Whether it was that case and sound, so that nothing was saved and nothing failed.
        """
        self.steps += 1
        try:
            track = self._tracks.get(SINGLE_AGENT)
            if track is None:  # Stepped with no reset, as a copy of a running environment is.
                self._begin(env, result[0])
                return False
            observation, reward, terminated = result[0], result[1], result[2]
            truncated = result[3] if len(result) == 5 else False
            numbers = self._numbers
            if type(action) not in numbers:
                action = action.copy() if type(action) is self._ndarray else snapshot(action)
            track.steps += 1
            if (
                type(observation) is self._ndarray
                and observation.dtype is track.vector_dtype
                and observation.shape == track.spec
                and type(reward) in numbers
                and type(terminated) in numbers
                and reward == reward
                and isfinite(sum(observation.tolist()))
            ):
                track.rows.append((observation.copy(), action, reward, terminated, truncated))
                return True
            observation, *rest = map(self._copy, (observation, reward, terminated, truncated))
            track.rows.append((observation, action, *rest))
            if track.fault(self.checks_nan):
                self._report(env, [SINGLE_AGENT])
        except Exception as error:
            self._fail(env, repr(error))
        return False

    def _copy(self, value: Any) -> Any:
        if type(value) is self._ndarray and value.dtype.kind in "biuf":
            return value.copy()
        return value if type(value) in self._numbers else snapshot(value)

    def on_step_async(self, env: Any, action: Any) -> None:
        """Keep a copy of an action whose result is still to come."""
        try:
            self._pending_action = snapshot(action)
        except Exception as error:
            self._fail(env, repr(error))

    def on_step_wait(self, env: Any, result: Any) -> None:
        """Check the result of the action that `on_step_async` was given."""
        self.on_step(env, self._pending_action, result)

    def _is_usual_reset(self, env: Any, before: Track, result: Any) -> bool:
        """Return whether it is (a sound vector like the last episode's, info), in the same space.

        Episodes may be a few steps long, so this case is spared the reading of the space.
        """
        if type(result) is not tuple or len(result) != 2:
            return False
        first = result[0]
        if type(first) is not self._ndarray or first.shape != before.spec:
            return False
        is_sound = first.dtype is before.vector_dtype and isfinite(sum(first.tolist()))
        return is_sound and getattr(env, "observation_space", None) is self._declared

    def _has_info(self, env: Any, result: Any) -> bool:
        """Return whether what `reset` returned is (observation, info)."""
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return False
        # In old gym, an observation of a Tuple space can itself be a pair that ends in a dict.
        space = self._space(env, SINGLE_AGENT, None)
        is_tuple = "Tuple" in class_names(type(space))
        return not (is_tuple and fits(snapshot(result), spec_of_space(space)))

    def _begin(self, env: Any, observation: Any) -> None:
        """Start an episode with its first observation."""
        track = self._start_track(env, SINGLE_AGENT, snapshot(observation), MAX_BYTES)
        if track.fault(self.checks_nan):
            self._report(env, [SINGLE_AGENT])

    def _start_track(self, env: Any, agent: Any, first: Any, max_bytes: int) -> Track:
        if is_opaque(first):
            self._fail(env, f"an observation is a {first['__object__']}, which has no shape")
        spec = self._spec(env, agent, first)
        self._tracks[agent] = Track(first, spec, self._episode, max_bytes)
        return self._tracks[agent]

    def _spec(self, env: Any, agent: Any, first: Any) -> ShapeSpec:
        """Return the spec of the declared space, or else that of the first observation ever."""
        space = self._space(env, agent, first)
        if space is not None:
            return spec_of_space(space)
        if agent in self._previous_tracks:
            return self._previous_tracks[agent].spec
        return spec_of_value(first)

    def _space(self, env: Any, agent: Any, observation: Any) -> Any:
        """Return the space that is declared for an agent's observation, or None."""
        return space_or_none(getattr(env, "observation_space", None))

    def _report(self, env: Any, agents: list[Any]) -> None:
        """Save the episode, once for each distinct fault of these agents' latest steps."""
        bad = [self._tracks[agent] for agent in agents]
        faults = repr([(track.fault(), spec_of_value(track.rows[-1][0])) for track in bad])
        if self.is_muted or faults in self._saved_faults or len(self._saved_faults) >= MAX_CAPTURES:
            return
        self._saved_faults.add(faults)
        fault = bad[0].fault()
        context = {
            "env": type(unwrapped(env)).__name__,
            "env_steps": self.steps,
            "episode": self._episode,
            # A step's result is its own reward, but the next step's observation.
            "episode_step": bad[0].steps - 1 if fault == "reward" else bad[0].steps,
            "fault": fault,
        }
        self._save(env, agents, context)

    def _save(self, env: Any, bad_agents: list[Any], context: dict[str, Any]) -> None:
        """Write every agent's track. A bad reset comes with the episode before it."""
        batch, policies = {}, {}
        for agent, track in self._tracks.items():
            tracks = [track]
            if agent in bad_agents and not track.steps and agent in self._previous_tracks:
                tracks.insert(0, self._previous_tracks[agent])
            batch[str(agent)] = [self._episode_of(agent, each) for each in tracks]
            space = self._space(env, agent, track.rows[0][0])
            policies[str(agent)] = {} if space is None else {"observation_space": space}
        settings = policies.get(SINGLE_AGENT, {"policies": policies})
        self.recorder.save(batch, Part.STEPS, Event.BAD_STEP, settings, **context)

    def _episode_of(self, agent: Any, track: Track) -> dict[str, Any]:
        return track.as_episode()

    def _fail(self, env: Any, reason: str) -> None:
        if not self.failure:
            self.failure = f"cannot check the steps of {type(env).__name__}: {reason}"
            say(self.failure)


def unwrapped(env: Any) -> Any:
    """Return the environment under all wrappers, which may be `env` itself."""
    return getattr(env, "unwrapped", env)


def space_or_none(space: Any) -> Any:
    """Return the argument if it is a Gymnasium or gym space, and otherwise None."""
    return space if "Space" in class_names(type(space)) else None
