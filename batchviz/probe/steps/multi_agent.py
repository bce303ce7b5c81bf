"""The log of an environment whose observations, actions and rewards are dicts by agent."""

from __future__ import annotations

from typing import Any

from ..recorder import Recorder
from ..snapshots import class_names, snapshot
from .single import StepLog, space_or_none, unwrapped
from .track import MAX_BYTES, Track


class MultiAgentStepLog(StepLog):
    """Keeps a track for each agent. Agents may take turns."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        # An agent's action and rewards wait here for its next observation.
        self._actions: dict[Any, Any] = {}
        self._rewards: dict[Any, Any] = {}

    def on_step(self, env: Any, action: Any, result: Any) -> bool:
        """Check what `step` returned: five dicts, or the four of old RLlib."""
        self.steps += 1
        try:
            self._actions.update(snapshot(action))
            for agent, reward in snapshot(result[1]).items():
                self._rewards[agent] = self._rewards.get(agent, 0.0) + reward
            self._observe(env, result[0], result[2], result[3] if len(result) == 5 else {})
        except Exception as error:
            self._fail(env, repr(error))
        return False

    def _has_info(self, env: Any, result: Any) -> bool:
        return isinstance(result, tuple)

    def _begin(self, env: Any, observation: Any) -> None:
        self._actions, self._rewards = {}, {}
        self._observe(env, observation, {}, {})

    def _observe(self, env: Any, observations: Any, terminated: Any, truncated: Any) -> None:
        """Add a row to the track of each agent that has an observation, and check it."""
        bad_agents = []
        for agent, observation in snapshot(observations).items():
            track = self._tracks.get(agent)
            if track is None:
                track = self._start_track(env, agent, observation, MAX_BYTES // len(observations))
            else:
                action, reward = self._actions.get(agent), self._rewards.pop(agent, 0.0)
                flags = _flag(terminated, agent), _flag(truncated, agent)
                track.rows.append((observation, action, reward, *flags))
                track.steps += 1
            if track.fault(self.checks_nan):
                bad_agents.append(agent)
        if bad_agents:
            self._report(env, bad_agents)

    def _space(self, env: Any, agent: Any, observation: Any) -> Any:
        by_agent = getattr(unwrapped(env), "observation_spaces", None)
        if by_agent:
            # `in` asks a Dict space whether it contains a sample, so ask a list of its keys.
            return space_or_none(by_agent[agent]) if agent in list(by_agent) else None
        # `observation_space` is either a Dict by agent, or the one space that all agents share.
        shared = super()._space(env, agent, observation)
        if "Dict" not in class_names(type(shared)):
            return shared
        if agent in shared.spaces:
            return shared.spaces[agent]
        is_shared = isinstance(observation, dict) and observation.keys() & shared.spaces.keys()
        return shared if is_shared else None

    def _episode_of(self, agent: Any, track: Track) -> dict[str, Any]:
        return {**track.as_episode(), "agent_id": agent}


def _flag(flags: Any, agent: Any) -> bool:
    """Return an agent's done flag. RLlib's key `__all__` sets it for every agent."""
    return bool(flags.get(agent) or flags.get("__all__"))
