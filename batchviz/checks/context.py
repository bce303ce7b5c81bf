"""What a check is handed: one batch, its settings, its slicing plan, and the run so far."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, cast

from batchviz import slicing
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.timeline import Timeline
from batchviz.checks.needs import Needs, NotApplicable
from batchviz.model import Batch, SettingsError, Trait
from batchviz.planning import observed_plan, plan_for
from batchviz.runs import BatchRecord, Run
from batchviz.settings import CUTTING, SLICING, Settings

SETTING_NAMES = frozenset(setting.name for setting in fields(Settings))


@dataclass(frozen=True, eq=False)
class PreparedBatch:
    """A batch with what all of its checks share, each part worked out on first use.

    Attributes:
        given: The user's settings.
        defaults: The project's settings, for what neither the user nor the batch says.
        run: The batches that came before it.
        alone: Whether no policy of the same multi-agent batch has steps, this one included.
    """

    batch: Batch
    given: Settings
    defaults: Settings = field(default_factory=Settings)
    run: Run = field(default_factory=Run)
    alone: bool = True

    @cached_property
    def settings(self) -> Settings:
        """The settings in force: the user's, then those that the batch recorded, then defaults."""
        return self.given.over(Settings.recorded(self.batch.claims.settings).over(self.defaults))

    @cached_property
    def record(self) -> BatchRecord:
        """What later batches of the run are compared with."""
        return BatchRecord.of(self.batch)

    @cached_property
    def timeline(self) -> Timeline:
        """The steps, env by env. Raises `NotApplicable` if there are none, or they are tokens."""
        if not self.batch.steps or Trait.TOKENS in self.batch.traits:
            raise NotApplicable("steps of an environment")
        return Timeline(self.batch, self.batch.episodes.by_stream)

    @cached_property
    def dynamics(self) -> Dynamics:
        """Statistics of the timeline's first steps."""
        return Dynamics(self.timeline.sample)

    @cached_property
    def plan(self) -> slicing.Plan | None:
        """The slices that a capture observed, or else the rule's; `None` if there are neither.

        A user who gives another rule or size than the capture's asks what that one would do.

        Raises:
            SettingsError: The user's settings do not make a plan.
        """
        predicted = self._predicted_plan()
        own = Settings.recorded(self.batch.claims.settings).over(self.defaults)
        if self.settings.differences(own) & set(CUTTING):
            return predicted
        return observed_plan(self.batch, self.settings, predicted) or predicted

    def _predicted_plan(self) -> slicing.Plan | None:
        try:
            return plan_for(self.batch, self.settings)
        except slicing.SlicingError as error:
            if (self.given.to_dict() | self.defaults.to_dict()).keys().isdisjoint(SLICING):
                return None  # What a capture half recorded must not keep its batch from opening.
            raise SettingsError(str(error)) from None

    @cached_property
    def audit(self) -> slicing.Audit:
        """The plan's faults. Raises `Needs` if there is no plan."""
        if self.plan is None and Trait.TEXT_ONLY in self.batch.traits:
            raise NotApplicable("tokens")
        if self.plan is None:
            raise Needs("a slicing rule (--rule and --size)", settings=("rule", "size"))
        return slicing.audit(self.plan)


class CheckContext:
    """One check's view of a prepared batch.

    It notes which settings the check reads, so that the check is run again when one changes.

    Attributes:
        run: The batches that came before this one.
        alone: Whether no policy of the same multi-agent batch has steps, this one included.
    """

    def __init__(self, prepared: PreparedBatch) -> None:
        self._prepared = prepared
        self.batch, self.run, self.alone = prepared.batch, prepared.run, prepared.alone
        self.settings_read: set[str] = set()

    @property
    def settings(self) -> Settings:
        """The settings in force."""
        return cast(Settings, _TrackedSettings(self._prepared.settings, self.settings_read))

    @property
    def audit(self) -> slicing.Audit:
        """The slicing plan, as `audit.plan`, with its faults. Raises `Needs` if there is none."""
        self.settings_read.update(SLICING)
        return self._prepared.audit

    @property
    def timeline(self) -> Timeline:
        """The steps, env by env. Raises `NotApplicable` if there are none, or they are tokens."""
        return self._prepared.timeline

    @property
    def dynamics(self) -> Dynamics:
        """Statistics of the timeline's first steps."""
        return self._prepared.dynamics

    @property
    def record(self) -> BatchRecord:
        """This batch in the form in which `run` holds the earlier ones."""
        return self._prepared.record


class _TrackedSettings:
    """Stands in for `Settings`, and adds the name of each one that is read to a set."""

    def __init__(self, settings: Settings, read: set[str]) -> None:
        self._settings, self._read = settings, read

    def __getattr__(self, name: str) -> Any:
        # A method, such as `to_dict`, may read any of them.
        self._read.update([name] if name in SETTING_NAMES else SETTING_NAMES)
        return getattr(self._settings, name)
