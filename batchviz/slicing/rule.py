"""A slicing rule, and the plan that it makes of a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from batchviz.slicing.cuts import NO_PIECES, Cuts, Failure, Pieces
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.geometry import Geometry, Ints, SlicingError
from batchviz.slicing.parameters import SIZE, Parameter, Source
from batchviz.slicing.recordings import RAY, Recording, Release, recording_for, release_of
from batchviz.slicing.windows import cut_ranges


class Mismatch(NamedTuple):
    """How a rule misreads a batch that may well be sound.

    Attributes:
        why: A sentence on the cause. `{columns}` in it stands for the names of `columns`.
        fix: A sentence on what to change.
        columns: The paths of the columns that `why` speaks of.
    """

    why: str
    fix: str
    columns: Sequence[str] = ()


class Script(NamedTuple):
    """An RLlib rule's part of a reproduction script.

    Attributes:
        call: Returns the source that makes RLlib cut `batch` into `slices`.
        seq_lens_keywords: The keywords that give `SampleBatch` the variable `seq_lens`, for a Ray
            that does not take it as a column.
    """

    call: Callable[[Plan], str]
    seq_lens_keywords: str | None = None


@dataclass(frozen=True, eq=False)
class Rule:
    """One way of cutting a batch.

    Attributes:
        name: What `plan` and `--rule` call it.
        title: A short name for a menu.
        cut: Takes a `Geometry`, and the parameters by keyword. Returns or yields each slice's
            `(start, stop)` rows, or returns `Gathered` for lists of rows, or `Cuts` where
            ranges are not all there is to a slice.
            Raises `Failure` where the trainer would raise or never end.
        parameters: The keywords of `cut`.
        noun: What the trainer calls a slice.
        setting: What the trainer calls the size.
        former_setting: The last release that called it otherwise, and that name.
        size_optional: Whether `cut` accepts None for its size.
        library: The library whose code the rule mirrors, as messages name it.
        repeats: Why the rule repeats steps, if it does so on purpose.
        feeds_loss: Whether a slice is trained on as it is, not stored for replay.
        has_time_axis: Whether the trainer's recurrent batches are shaped (sequences, steps).
        cuts_first_axis: Whether its size counts the sequences of a batch that is shaped so.
        reads_seq_lens: Whether the trainer's batches may come in sequences, each with a state.
        usual_params: Returns the parameters to start from at a size, if the defaults will not do.
        explain: Returns why the rule misreads a plan's batch, or None if it does not.
        smallest_size: Returns the size that just holds the longest sequence of a plan's batch.
        every_draw: For a random rule, returns sentences on what holds whatever it draws, besides
            what the audit finds.
        recordings: The behaviours recorded on the library's releases, oldest first.
        script: How to reproduce a plan on RLlib.
    """

    name: str
    title: str
    cut: Callable[..., Cuts | Gathered | Iterable[tuple[int, int]]] = field(repr=False)
    _: KW_ONLY
    parameters: Sequence[Parameter] = (SIZE,)
    noun: str = "slice"
    setting: str = "size"
    former_setting: tuple[Release, str] | None = None
    size_optional: bool = False
    library: str | None = None
    repeats: str | None = None
    feeds_loss: bool = True
    has_time_axis: bool = False
    cuts_first_axis: bool = False
    reads_seq_lens: bool = True
    usual_params: Callable[[int], dict[str, Any]] = lambda size: {}
    explain: Callable[[Plan], Mismatch | None] = lambda plan: None
    smallest_size: Callable[[Plan], int] = lambda plan: plan.geometry.longest
    every_draw: Callable[[Plan], list[str]] = lambda plan: []
    recordings: tuple[Recording, ...] = ()
    script: Script | None = None

    @property
    def versions(self) -> tuple[str, ...]:
        """The library's recorded versions, oldest first."""
        return tuple(recording.version for recording in self.recordings)

    @property
    def follows_ray(self) -> bool:
        """Whether the rule's versions are those of Ray."""
        return any(recording.package == RAY for recording in self.recordings)

    def parameter_for(self, source: Source) -> str | None:
        """Return the name of the parameter that a source fills in, if the rule has one."""
        return next((each.name for each in self.parameters if each.source == source), None)

    @property
    def size_param(self) -> str | None:
        """The parameter that a plain size sets: that of the slices, or else their number."""
        return self.parameter_for("size") or self.parameter_for("num_shards")

    @property
    def size_counts_slices(self) -> bool:
        """Whether the rule's size is the number of slices, not the length of each."""
        return self.size_param is not None and self.parameter_for("size") is None

    def apply(self, geometry: Geometry, params: Mapping[str, Any], version: str | None) -> Plan:
        """Return the plan for a batch. `batchviz.slicing.plan` describes the arguments."""
        arguments = self._arguments(params)
        recording, note = recording_for(self.recordings, version)
        quirks = recording.quirks if recording else {}
        common = geometry, self, arguments, recording.version if recording else None, note, version
        try:
            own = {each.name: arguments[each.name] for each in self.parameters if each.is_for_cut}
            cuts = self.cut(geometry, **own, **quirks)
            if not isinstance(cuts, Cuts | Gathered):
                cuts = cut_ranges(geometry, cuts)
        except Failure as failure:
            return Plan(
                *common,
                cuts=failure.done or Cuts(geometry, NO_PIECES),
                status="error" if failure.error else "hang",
                error=failure.error,
                reason=failure.reason,
                culprit=failure.culprit,
                fix=failure.fix,
            )
        except SlicingError:
            raise
        except Exception as error:  # `cut` may be a user's code.
            raise SlicingError(f"The rule `{self.name}` failed: {error!r}") from error
        return Plan(*common, cuts)

    def _arguments(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return every parameter's value: the given one, checked, or for None its default."""
        parameters = {each.name: each for each in self.parameters}
        arguments = {each.name: each.default for each in self.parameters}
        for name, value in given.items():
            if name == "draw" and value is None:  # Any rule can be told to draw nothing.
                continue
            if name not in parameters:
                known = ", ".join(f"`{known}`" for known in parameters) or "none"
                raise SlicingError(f"`{self.name}` has no parameter {name!r}; it takes {known}.")
            if value is not None:
                arguments[name] = parameters[name].read(value)
        if self.size_param and arguments[self.size_param] is None and not self.size_optional:
            raise SlicingError(f"`{self.name}` needs `{self.size_param}`.")
        return arguments


@dataclass(frozen=True, eq=False)
class Plan:
    """What a rule does with a batch. After an error it holds the slices handed out by then.

    Attributes:
        geometry: The batch.
        rule: The rule.
        arguments: Its checked parameters, lists being held as arrays.
        version: The recorded version whose behaviour this is; None for a rule that has none.
        version_note: Says so if another version was asked for.
        given_version: The version that was asked for.
        cuts: The slices.
        status: Whether the rule finishes, raises or never ends.
        error: The name of the exception.
        reason: Why it raises or never ends.
        culprit: The sequence to blame for that, if there is one.
        fix: What to change about that, if not the size.
        origin: Whether the slices come from the rule, or were seen in the trainer.
        predicted: For an observed plan, that of the rule which the trainer is said to follow.
    """

    geometry: Geometry
    rule: Rule
    arguments: dict[str, Any] = field(repr=False)
    version: str | None
    version_note: str | None
    given_version: str | None
    cuts: Cuts | Gathered = field(repr=False)
    status: Literal["ok", "error", "hang"] = "ok"
    error: str | None = None
    reason: str | None = None
    culprit: int | None = None
    fix: str = ""
    origin: Literal["predicted", "observed"] = "predicted"
    predicted: Plan | None = field(default=None, repr=False)
    _rows: dict[int, Ints] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.cuts)

    def __bool__(self) -> bool:
        return True  # A plan without slices is still a plan.

    @cached_property
    def params(self) -> dict[str, Any]:
        """All the rule's parameters, defaults included, as plain data."""
        return {name: np.asarray(value).tolist() for name, value in self.arguments.items()}

    @property
    def size(self) -> int | None:
        """The value of the rule's size parameter."""
        return self.arguments.get(self.rule.size_param or "")

    @property
    def setting(self) -> str:
        """What the trainer calls the size, in the version that was asked for."""
        if self.rule.former_setting and self.given_version:
            last_release, name = self.rule.former_setting
            if release_of(self.given_version) <= last_release:
                return name
        return self.rule.setting

    @property
    def is_example(self) -> bool:
        """Whether the trainer draws at random, and these slices are one draw that was made up."""
        return self.cuts.is_example

    @property
    def title(self) -> str:
        """The rule with its size, under the name that its users know."""
        size = "" if self.size is None else f", {self.setting} {self.size:,}"
        if self.origin == "predicted":
            return self.rule.name + size
        return (
            f"{self.rule.name}{size}, as observed" if self.predicted else "the trainer, as observed"
        )

    @property
    def count(self) -> Ints:
        """The `len()` of each slice, which can be above 0 although a column has no rows."""
        return self.cuts.count

    @property
    def pieces(self) -> Pieces:
        """The rows asked for, whether or not the columns reach them."""
        return self.cuts.pieces

    def rows(self, column: str) -> Ints:
        """Return the rows that each slice really has of a column."""
        if column not in self.geometry.rows:
            raise SlicingError(f"The batch has no column {column!r}.")
        length = self.cuts.geometry.rows[column]
        if (own := self.cuts.of_column(column)) is not self.cuts:
            return own.rows(length)
        if length not in self._rows:
            self._rows[length] = self.cuts.rows(length)
        return self._rows[length]

    @property
    def epochs(self) -> int:
        """How often each step is meant to be used."""
        if isinstance(self.cuts, Gathered):
            return self.cuts.epochs
        return self.arguments.get("num_epochs") or 1

    @property
    def tolerates_single_row(self) -> bool:
        """Whether a slice of one step does no harm, as far as is known."""
        is_guarded = self.arguments.get("single_row_ok")
        if is_guarded or not self.rule.feeds_loss:
            return True
        if self.rule.library and is_guarded is not None:
            return False  # The library is known to normalise the advantages of each minibatch.
        # Nothing is known of this trainer. If every slice is to have one step, it must cope.
        if self.size is None or self.rule.size_counts_slices:
            return bool((self.count == 1).all())
        return self.size == 1

    def resized(self, size: int) -> Plan:
        """Return the plan for another size, all else being equal but a random draw."""
        arguments = self.arguments | {self.rule.size_param or "size": size}
        arguments.pop("draw", None)
        return self.rule.apply(self.geometry, arguments, self.given_version)

    def describe(self, index: int) -> dict[str, Any]:
        """Return one slice: its `len()`, the input rows of each column, `seq_lens` and states."""
        index = range(len(self))[index]
        geometry = self.cuts.geometry
        runs = {length: self.cuts.runs(index, length) for length in geometry.groups}
        rows = {}
        for column, length in geometry.rows.items():
            own = self.cuts.of_column(column)
            rows[column] = runs[length] if own is self.cuts else own.runs(index, length)
        return {
            **self.cuts.place(index),
            "count": int(self.count[index]),
            "rows": rows,
            "seq_lens": self.cuts.seq_lens(index),
            "state": self.cuts.state_runs(index),
        }

    def rows_of(self, index: int) -> Ints:
        """Return the rows of one slice in the order in which it has them, with -1 for padding."""
        return self.cuts.padded_rows(range(len(self))[index])

    def to_rows(self) -> dict[str, Any]:
        """Return the status, the error and, if the rule finishes, each slice's rows one by one.

        Each of this and `to_dict` spells a plan as its recordings do: here "hang" is "endless".
        """
        slices = [
            {"rows": self.rows_of(index).tolist(), "seq_lens": self.cuts.seq_lens(index)}
            for index in range(len(self) if self.status == "ok" else 0)
        ]
        status = "endless" if self.status == "hang" else self.status
        return {"status": status, "error": self.error, "slices": slices}

    def to_dict(self) -> dict[str, Any]:
        """Return the status, the error and every slice, as plain data."""
        slices = [self.describe(index) for index in range(len(self))]
        return {"status": self.status, "error": self.error, "slices": slices}
