"""A diagnosis as its reader will see it.

Pages and summaries are drawn from this copy, never from the original, so that no message or
figure can show what the payload leaves out.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

import numpy as np

from batchviz.bundle.reports import report_tree
from batchviz.bundle.schema import DataLevel, Origin, ReportMeta
from batchviz.checks import CheckResult
from batchviz.diagnosis import Diagnosis, Result, Settings, diagnose
from batchviz.diagnosis.losses import NO_LOSSES, Losses
from batchviz.formats.tokenizer import Tokenizer
from batchviz.model import Batch, Tree
from batchviz.model.notes import Note, Pin
from batchviz.present.pins import is_pinned_to, pin_range, pinned_settings
from batchviz.present.steps_table import steps_near
from batchviz.present.view_params import settings_param
from batchviz.report import levels
from batchviz.report.aliases import Aliases
from batchviz.report.redacted_results import redacted_result
from batchviz.report.redaction import redacted_batch
from batchviz.report.responses import with_text
from batchviz.settings import SLICING
from batchviz.version import __version__

# Of the sender's link, only what says where to look. The rest may name entries or columns.
_SHARED_PARAMETERS = ("page", "batch", "rows", "step", "slice")
# A report that holds all names and values also keeps how the map was drawn.
_MAP_PARAMETERS = ("dimension", "tracks")
_SHARED_SETTINGS = (*SLICING, "gamma", "lambda_", "ignore")


@dataclass(frozen=True)
class SharedCopy:
    """What a report holds: its payload as a tree, and the diagnosis that a reader gets of that."""

    tree: Tree
    meta: ReportMeta
    diagnosis: Diagnosis


class Draft:
    """The redacted batches of a report, which are all that is kept of its sources."""

    def __init__(self, level: DataLevel, pins: Sequence[Pin] = ()) -> None:
        self.level = level
        self._pins = pins
        self._aliases = Aliases()
        self._checked: list[tuple[Batch, dict[str, CheckResult]]] = []
        self._received: list[ReportMeta | None] = []
        self._notes: list[Note] = []
        self._unreadable = 0
        self._losses: list[Losses] = []
        self._window_bytes = levels.MOST_DATA_BYTES if level is DataLevel.WINDOWS else 0

    @classmethod
    def of(
        cls,
        parts: Iterable[Diagnosis],
        level: DataLevel,
        pins: Sequence[Pin] = (),
        tokenizer: Tokenizer | None = None,
    ) -> "Draft":
        """The draft at this level, or at the highest below it that the sources allow.

        Args:
            parts: One diagnosis for each file. It is gone through again if the level must drop.
            pins: Places whose steps are kept, beside the faults', when not all values fit.
            tokenizer: Gives a language model's batches their text.
        """
        draft, data_bytes = cls(level, pins), 0
        for part in parts:
            data_bytes += levels.data_bytes(part) if level is DataLevel.DATA else 0
            if (allowed := levels.allowed(level, part, data_bytes)) is not level:
                return cls.of(parts, allowed, pins, tokenizer)
            draft._add(with_text(part, tokenizer))
            del part  # Before the next file is read.
        return draft

    def finish(
        self,
        name: str,
        notes: Sequence[Note] = (),
        view: Mapping[str, str] | None = None,
        source_hash: str | None = None,
        unreadable_files: int = 0,
        losses: Losses = NO_LOSSES,
    ) -> SharedCopy:
        """The report. One made from a report keeps that one's name, hash and notes.

        Every check is run again on the copy. Where it cannot come to the same end, the original's
        result is recorded, so a report always gives the findings that its sender saw.
        """
        name = PureWindowsPath(name).name or "batch"  # It splits at either kind of slash.
        if len(self._received) == 1 and (received := self._received[0]):
            name, source_hash = received.origin.name, received.origin.source_hash
            view = received.view if view is None else view
        unreadable = self._unreadable + unreadable_files
        losses = Losses.total([losses, *self._losses])
        shared = _SHARED_PARAMETERS + (_MAP_PARAMETERS if self.level is DataLevel.DATA else ())
        meta = ReportMeta(
            Origin(name, source_hash or "", self.level, __version__, unreadable, losses),
            {key: text for key, text in (view or {}).items() if key in shared},
            tuple(self._repinned(note) for note in (*self._notes, *notes)),
        )
        copy = diagnose(report_tree(meta, self._checked), Settings(), name)
        results = []
        for again, (_, originals) in zip(copy.results, self._checked, strict=True):
            differing = {
                code: original.as_recorded()
                for code, original in originals.items()
                if _gist(original) != _gist(again.checks[code])
            }
            originals.update(differing)
            results.append(replace(again, checks={**again.checks, **differing}))
        tree = report_tree(meta, self._checked)
        return SharedCopy(tree, meta, replace(copy, results=tuple(results)))

    def _add(self, part: Diagnosis) -> None:
        """Takes in one file's batches and results, redacted, and its notes if it is a report."""
        self._unreadable += part.unreadable_files
        self._losses.append(part.losses)
        if part.report:
            first = self._checked[-1][0].index + 1 if self._checked else 0
            self._notes += [_moved(note, first) for note in part.report.notes]
        self._received.append(part.report)
        is_public = part.report is not None and not part.report.origin.level.is_private
        for result in part.results:
            self._aliases.learn(result.batch)
            batch = redacted_batch(result, self.level, self._aliases, self._window(result))
            results = {}
            for code, each in result.checks.items():
                marked = replace(each, was_asked_for=result.is_asked_for(each))
                results[code] = self._shared(marked, is_public)
            self._checked.append((batch, results))

    def _shared(self, result: CheckResult, is_public: bool) -> CheckResult:
        """The result as the report holds it: recorded, if the report lacks the values for it."""
        if not self.level.is_private:
            result = redacted_result(result, self._aliases, is_public)
        if result.check.reads_values and self.level is not DataLevel.DATA:
            return result.as_recorded()
        return result

    def _window(self, result: Result) -> np.ndarray:
        """Return the steps around a batch's pins and faults, as many as there is still room for."""
        if not self._window_bytes:
            return np.zeros(0, np.int64)
        pins = [pin for pin in self._pins if is_pinned_to(pin, result)]
        near = [step for pin in pins for step in _steps_around(pin, result)]
        near += [
            step
            for place in range(levels.WINDOW_PLACES)
            for finding in result.findings
            for step in steps_near(result, finding, levels.WINDOW_STEPS, place)
        ]
        stacks = (stack for c in result.batch.columns.values() if c.map for stack in c.stacks)
        step_bytes = sum(map(levels.size_of, stacks)) // max(result.batch.steps, 1) + 1
        kept = list(dict.fromkeys(near))[: self._window_bytes // step_bytes]
        self._window_bytes -= len(kept) * step_bytes
        return np.array(kept, np.int64)

    def _repinned(self, note: Note) -> Note:
        """The note, with its pin naming the policy and the column as the report does."""
        pin = replace(note.pin, given=_shared_settings(note.pin))
        if not self.level.is_private:
            policy = pin.policy and self._aliases.policy(pin.policy)
            pin = replace(pin, policy=policy, column=pin.column and self._aliases.path(pin.column))
        return replace(note, pin=pin, replies=tuple(map(self._repinned, note.replies)))


def default_copy(diagnosis: Diagnosis) -> SharedCopy:
    """What the default report of a diagnosis holds."""
    return Draft.of([diagnosis], DataLevel.STRUCTURE).finish(diagnosis.name)


def _steps_around(pin: Pin, result: Result) -> range:
    """Return the steps that a pin is on, up to a limit, with some on either side."""
    if pin.kind != "steps":
        return range(0)
    start, stop = pin_range(pin)
    stop = min(stop, start + levels.MOST_PINNED_STEPS) + levels.WINDOW_STEPS
    return range(max(start - levels.WINDOW_STEPS, 0), min(stop, result.batch.steps))


def _shared_settings(pin: Pin) -> str | None:
    """Return those of a note's settings that name no column or path, and that a report can take."""
    if pin.given is None or (settings := pinned_settings(pin)) is None:
        return None
    return settings_param({name: settings[name] for name in _SHARED_SETTINGS if name in settings})


def _moved(note: Note, batches: int) -> Note:
    """The note, for a series in which so many batches come before its own source's."""
    return replace(note, pin=replace(note.pin, batch=note.pin.batch + batches))


def _gist(result: CheckResult) -> tuple[object, ...]:
    """What two runs of a check must share to count as the same; their words may differ."""
    findings = [(f.severity, f.columns, f.count, f.where.tobytes()) for f in result.findings]
    return result.status, result.was_asked_for, findings
