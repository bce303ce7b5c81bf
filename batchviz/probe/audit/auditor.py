"""When to audit, and putting one audit's evidence together."""

from __future__ import annotations

import _thread
import collections
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from ..labels import Event, Part
from ..recorder import Recorder
from .env_log import EnvLog
from .gradients import Clipping, Leaks
from .memory import RecurrentStates
from .places import caller
from .schedule import Schedule
from .search import Search
from .trace.tracer import Tracer
from .trace.tracing import Trace
from .weights import Weights, weights_of

# Tracing stops after this many losses: two passes over a usual rollout.
MAX_LOSSES = 64
# The first audits have seen how the loop is written, so later ones stop sooner.
_LATER_LOSSES = 8
# Where each env step is followed by one loss, an audit goes on over steps until it has these.
MIN_LOSSES = 4
# It waits for another loss for only so many steps.
_FEW_STEPS = 16
# Graphs are walked for so many losses of an audit: enough to meet each network of a trainer.
_LOSSES_WALKED = 8
# Rows beyond those of the log that are taken of a buffer, such as RLlib's row for each episode.
_SPARE_ROWS = 1024


def _guarded(method: Callable[..., None]) -> Callable[..., None]:
    """Run a method of `Auditor` untraced. If it fails, note that and let the script train on."""

    @functools.wraps(method)
    def guarded(auditor: Auditor, *args: Any) -> None:
        tracer = auditor.tracer
        was_muted, tracer.is_muted = tracer.is_muted, True
        try:
            method(auditor, *args)
        except Exception:
            with auditor._noting_failure("audit an update"):
                auditor._give_up()
                raise
        finally:
            tracer.is_muted = was_muted

    return guarded


class Auditor:
    """Is told of env steps and of PyTorch's calls, and saves the evidence on some updates.

    An *update* begins with the first `backward` after an env step, or after a *boundary*: a
    library's call to sample or to update.

    Attributes:
        steps: How often the trainer has called an env's `step`.
        wake_at: The number of `steps` from which `after_step` has anything to do.
        is_resting: Whether it need not be told of optimizers and clipping, until the next audit.
        unwatched: Why updates are not watched; empty if they are.
    """

    def __init__(self, recorder: Recorder, noting_failure: Callable[[str], Any]) -> None:
        self.log = EnvLog()
        self.tracer = Tracer(self._new_trace, noting_failure)
        self._recorder = recorder
        self._noting_failure = noting_failure
        self.unwatched = ""
        self.restart()

    def restart(self) -> None:
        """Forget everything, as a forked process must."""
        self.steps = self.wake_at = self.updates = self.losses = 0
        self.envs = 1
        self.clipping = Clipping()
        self.weights = Weights()
        self.is_resting = False
        self._leaks = Leaks()
        self.tracer.states = RecurrentStates()
        self.log.switch(False)
        self.log.switch(True)
        self.tracer.stop()
        self._schedule = Schedule(time.monotonic())
        self._evidence: dict[str, Any] | None = None
        self._is_updating = False
        self._has_boundaries = False
        self._acting: set[int] = set()
        self._acting_thread = self._training_thread = self._begun_at = 0
        self._stepped: set[int] = set()

    @_guarded
    def after_step(self, envs: int) -> None:
        """End an update, and prepare for the next audit. `envs` were stepped at once."""
        self.envs = max(self.envs, envs)
        if self._is_updating:
            self._end_update()
        elif self.tracer.trace:
            self._acting = self.tracer.take_calls() or self._acting
            self._acting_thread = _thread.get_ident()
            self.weights.note_calls(self._acting)
            self.tracer.trace.forget_data()
            if self.tracer.states:
                self.tracer.states.note_step()
        if self._evidence and self._schedule.steps_since_update(self.steps) > _FEW_STEPS:
            self._finish(is_complete=True)
        if not self._evidence:
            self._prepare()

    @_guarded
    def after_sampling(self) -> None:
        """Note that a library has sampled steps. Another process may need them to match with."""
        self._has_boundaries = True
        if self._is_updating:
            self._end_update()
        if not self.weights.has_optimizer and self._schedule.is_due(self.steps):
            self._audit_steps()

    @_guarded
    def before_update(self) -> None:
        """Note that a library is about to train on one batch."""
        self._has_boundaries = True
        if self._is_updating:
            self._end_update()
        self._prepare()
        self.tracer.resume()

    @_guarded
    def on_optimizer(self, optimizer: Any) -> None:
        """Follow a new optimizer. A script that has one is about to train."""
        self.weights.add_optimizer(optimizer)
        self.is_resting = False
        self._prepare()

    @_guarded
    def before_backward(self, losses: Any) -> None:
        """Begin an audit if one is due, and add the loss to it."""
        self.losses += 1
        if not self.is_resting:
            self.clipping.note_backward()
            self._leaks.note_backward()
        if self._is_updating and not self._evidence and (self.steps or self._has_boundaries):
            return
        is_first = not self._is_updating
        if is_first:
            self._is_updating, self.wake_at = True, 0
            self.updates += 1
            self._schedule.note_update(self.steps)
            self.log.note_update()
            self.weights.note_update()
        if not self._evidence and self._schedule.is_due(self._progress()):
            self._begin(is_first)
        if self._evidence:
            self._add_loss(self._evidence, losses)

    @_guarded
    def before_optimizer_step(self, optimizer: Any) -> None:
        """Note the gradients. The step's own operations are not traced."""
        if not self._is_updating:  # The script has left out `backward`, or sets gradients itself.
            self.before_backward([])
        self.tracer.pause()
        self.clipping.note_step()
        self._leaks.note_step(optimizer)
        self.weights.note_step(optimizer, self.losses)
        if self._evidence:
            self._stepped.update(map(id, weights_of(optimizer)))

    @_guarded
    def after_optimizer_step(self) -> None:
        """Trace on, or end an audit that has seen enough."""
        if self._evidence:
            self.tracer.resume()
            most = MAX_LOSSES if self._schedule.is_early else _LATER_LOSSES
            if len(self._evidence["losses"]) >= most or self.tracer.is_spent:
                self._finish(is_complete=False)

    @_guarded
    def before_clipping(self) -> None:
        """Note when gradients are clipped. That is not traced."""
        self.tracer.pause()
        self.clipping.note_clip()

    @_guarded
    def before_zero_grad(self, optimizer: Any) -> None:
        """Note gradients that are thrown away unused."""
        self.weights.note_zero_grad(optimizer)

    @_guarded
    def leave_alone(self, reason: str) -> None:
        """Stop watching updates for good. The stored steps are still audited."""
        if self._evidence:
            self._finish(is_complete=False)
        self.unwatched, self._is_updating, self.wake_at = reason, False, 0
        self.weights = Weights()
        self.tracer.stop()

    @_guarded
    def at_exit(self) -> None:
        """Save an audit that is under way, and the last word on the weights."""
        has_crashed = hasattr(sys, "last_value")
        if self._evidence:
            self._finish(is_complete=not has_crashed)
        self.tracer.stop()
        if self.steps and not self._schedule.audits:
            self._audit_steps()
        elif self.losses and not has_crashed and not self.unwatched:
            self._save({"training": self._training(is_over=True)})

    def _give_up(self) -> None:
        """Drop the audit that is under way, and try again at the next."""
        self._evidence = None
        self._schedule.note_audit(self._progress(), self.envs, time.monotonic())
        self.tracer.stop()

    def _new_trace(self) -> Trace:
        return Trace(sys.modules["torch"], self.log.image_sizes, self.weights.optimized_in)

    def _progress(self) -> int:
        """Return the count by which audits are spaced: of steps, or else of updates or losses."""
        if self.steps:
            return self.steps
        return self.updates if self._has_boundaries else self.losses

    def _prepare(self) -> None:
        """Switch on the log and the tracer, each when the next audit is near enough to need it."""
        schedule = self._schedule
        if not self.steps:
            if self.weights.has_optimizer and schedule.is_due(self._progress() + 1):
                self.tracer.arm()
            return
        if self.steps < schedule.log_from:
            self.log.switch(False)
            self.wake_at = schedule.log_from
            return
        self.log.switch(True)
        if (not self.weights.has_optimizer and not self.losses) or self.unwatched:
            self.wake_at = schedule.steps_audit_at(self.envs)
            if self.steps >= self.wake_at and not self._has_boundaries:
                self._audit_steps()
            return
        self.wake_at = schedule.due
        if schedule.is_due(self.steps):
            self.tracer.arm()
            if schedule.may_update_after(self.steps):
                self.tracer.resume()

    def _audit_steps(self) -> None:
        """Audit what has been stored, in a process whose updates are not seen."""
        if "numpy" in sys.modules:
            self._save(self._collect())
        self._schedule.note_audit(self.steps, self.envs, time.monotonic())
        self.wake_at = 0

    def _collect(self) -> dict[str, Any]:
        search = Search(sys._getframe(), self.log.steps() + _SPARE_ROWS, self.log.image_sizes)
        self.weights.add_networks(search.networks, search.weights)
        sources = self.log.to_columns()
        found: dict[str, Any] = {"columns": search.columns, "settings": search.settings}
        found["may_stop_early"] = search.may_stop_early
        return {**found, "sources": sources, "env_steps": self.steps * self.envs}

    def _begin(self, is_first_loss: bool) -> None:
        self.tracer.arm()
        self.tracer.begin_update()
        states, self.tracer.states, self.is_resting = self.tracer.states, None, False
        self._stepped, self._begun_at = set(), self._progress()
        self._training_thread = _thread.get_ident()
        self._evidence = {
            **self._collect(),
            "update": self.updates,
            "fresh_from": self.log.fresh_from(),
            "starts_update": is_first_loss and bool(self.steps or self._has_boundaries),
            "recurrent": states and states.to_facts(),
            "losses": [],
        }
        # An actor with weights of its own, or in a thread of its own, may lag on purpose.
        is_in_turn = bool(self._acting) and self._acting_thread == _thread.get_ident()
        is_trained = is_in_turn and self.weights.are_all_optimized(self._acting)
        self._evidence["is_actor_trained"] = is_trained

    def _add_loss(self, evidence: dict[str, Any], losses: Any) -> None:
        trace = self.tracer.trace
        if trace is None or len(evidence["losses"]) > MAX_LOSSES:
            return
        tensors = list(losses) if isinstance(losses, (list, tuple)) else [losses]
        parts: dict[str, Any] = collections.defaultdict(list)
        origins = frozenset().union(*map(trace.origins, tensors))
        for origin in sorted(origins, key=lambda each: each.number):
            if origin.facts:
                parts[origin.kind].append(origin.facts)
            if origin.weights:
                self._leaks.add(origin.facts, list(origin.weights))
        if tensors:
            self.weights.note_cleared(self.losses)
        reached: set[int] = set()
        is_first_ratio = "ratio" in parts and not any(
            "ratio" in each for each in evidence["losses"]
        )
        if len(evidence["losses"]) < _LOSSES_WALKED or is_first_ratio:
            reached = reached.union(*map(self.weights.note_loss, tensors))
        parts["is_before_step"] = (
            self._stepped.isdisjoint(reached) if reached else not self._stepped
        )
        parts["is_finite"] = all(bool(tensor.isfinite().all()) for tensor in tensors)
        evidence["losses"].append({**parts, "update": self.updates, "place": caller()})

    def _end_update(self) -> None:
        self._is_updating = False
        if self._evidence and (self._has_boundaries or len(self._evidence["losses"]) >= MIN_LOSSES):
            self._finish(is_complete=True)

    def _finish(self, is_complete: bool) -> None:
        """Save the audit. `is_complete` says whether its update has come to its end."""
        evidence, self._evidence = self._evidence or {}, None
        is_cut_short = len(evidence["losses"]) > MAX_LOSSES or self.tracer.is_spent
        # What another thread does, as beside an asynchronous learner, ends no update.
        is_in_turn = self._training_thread == _thread.get_ident()
        is_complete = is_complete and is_in_turn and not is_cut_short
        self.weights.note_calls(self.tracer.take_calls())
        self.tracer.stop()
        self._save({**evidence, "is_complete": is_complete, "training": self._training(False)})
        envs = self.envs if self.steps else None
        self._schedule.note_audit(self._begun_at, envs, time.monotonic())
        self._leaks = Leaks()
        self.is_resting = not self._schedule.is_early and self.weights.are_settled

    def _training(self, is_over: bool) -> dict[str, Any]:
        counts = {"updates": self.updates, "losses": self.losses, "is_over": is_over}
        return {**counts, **self.weights.to_facts(), "clipping": self.clipping.to_facts()}

    def _save(self, evidence: dict[str, Any]) -> None:
        self._recorder.save(evidence, Part.EVIDENCE, Event.AUDIT, {}, folder=os.getcwd())  # noqa: PTH109
