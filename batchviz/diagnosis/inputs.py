"""Checking many files one after another, each against the earlier ones of its run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from batchviz import formats
from batchviz.diagnosis.decisions import require_applied
from batchviz.diagnosis.diagnosing import Contents, check_contents, read_contents
from batchviz.diagnosis.diagnosis import Diagnosis
from batchviz.diagnosis.losses import Losses
from batchviz.diagnosis.stored_results import StoredResults
from batchviz.formats import Source
from batchviz.model import Batch, BatchvizError, UnreadableError
from batchviz.model.progress import tracked
from batchviz.model.words import printable
from batchviz.runs import Run, run_key
from batchviz.settings import LAYOUT, Settings


@dataclass(frozen=True)
class Input:
    """One file or dataset to check.

    Attributes:
        run: A key that the inputs of one run share.
        settings: Those stored with it in a workspace. The user's beat them.
        problem: Why it must not be read, as when its file has changed since it was stored.
        past: The batches before it as a workspace recorded them, in place of the inputs before it.
        stored: What the app found in it with checks that this process lacks.
    """

    source: Source
    run: str
    settings: Settings = field(default_factory=Settings)
    problem: str = ""
    past: Run | None = None
    stored: StoredResults | None = None

    def read(self, settings: Settings) -> Contents:
        """Its batches, or else a `BatchvizError`."""
        if self.problem:
            raise UnreadableError(self.problem)
        chosen = settings.over(self.settings)
        with formats.collector_paused():
            contents = read_contents(formats.read(self.source), chosen)
        require_applied(contents.batches, settings)
        if self.stored is None or contents.report:  # A report brings its own.
            return contents
        is_read_alike = chosen.differences(self.settings).isdisjoint(LAYOUT)
        recorded = self.stored.for_batches(contents.batches, is_read_alike)
        return replace(contents, recorded=recorded, recorded_under=self.settings)


def inputs_at(path: str) -> list[Input]:
    """The inputs in a file, a zip or a plain folder, in natural order."""
    return [Input(source, run_key(source.name)) for source in formats.sources(path)]


def diagnose_each(
    inputs: Iterable[Input], settings: Settings, runs: Mapping[str, Run] | None = None
) -> Iterator[tuple[Input, Diagnosis | BatchvizError]]:
    """Each input with its diagnosis, or with why it has none. One at a time is in memory.

    Args:
        runs: By key, the batches that came before these inputs.
    """
    inputs, runs = list(inputs), dict(runs or {})
    last = {each.run: each for each in inputs}
    for each in tracked("file", inputs):
        outcome: Diagnosis | BatchvizError
        try:
            chosen, run = settings.over(each.settings), each.past or runs.get(each.run)
            outcome = check_contents(each.read(settings), chosen, each.source.name, run)
            if each is last[each.run]:
                runs.pop(each.run, None)
            else:
                runs[each.run] = outcome.run_after()
        except BatchvizError as error:
            outcome = error
        except MemoryError:
            outcome = UnreadableError("There is not enough memory to check it.")
        yield each, outcome
        del outcome  # Before the next input is read.


class InputDiagnoses:
    """The readable inputs at one path, as one series of batches. Each pass reads them afresh.

    Attributes:
        errors: Why the other inputs have no diagnosis, as of the last pass.
    """

    def __init__(self, name: str, inputs: Sequence[Input], settings: Settings) -> None:
        self.name, self.inputs, self.settings = name, inputs, settings
        self.errors: list[BatchvizError] = []

    def __iter__(self) -> Iterator[Diagnosis]:
        """Each input's diagnosis, its batches numbered on from those before.

        Raises:
            BatchvizError: No input can be read, or the settings fit none.
        """
        self.errors, first = [], 0
        for each, outcome in diagnose_each(self.inputs, self.settings):
            if isinstance(outcome, BatchvizError):
                self.errors.append(blamed(each.source.name, outcome))
            elif len(self.inputs) == 1:
                yield outcome
            else:
                yield _renumbered(outcome, first, self.name)
                first += outcome.results[-1].batch.index + 1
            del outcome  # Before the next input is read.
        if len(self.errors) == len(self.inputs):
            raise self.errors[0]

    def whole(self) -> Diagnosis:
        """One diagnosis of them all, which holds every batch in memory."""
        parts = list(self)
        if len(self.inputs) == 1:
            return replace(parts[0], name=self.name)
        results = tuple(result for part in parts for result in part.results)
        unreadable = len(self.errors) + sum(part.unreadable_files for part in parts)
        losses = Losses.total(part.losses for part in parts)
        return Diagnosis(self.name, self.settings, results, None, unreadable, losses=losses)


def numbered(batches: Sequence[Batch], first: int, file: str, folder: str) -> list[Batch]:
    """One file's batches as a part of a folder's series, in which they are counted from `first`."""
    inside = file.removeprefix(folder).strip("/")
    return [replace(batch, index=first + batch.index, file=inside) for batch in batches]


def _renumbered(part: Diagnosis, first: int, folder: str) -> Diagnosis:
    """One file's diagnosis, with its batches as `numbered` gives them."""
    batches = numbered(part.batches, first, part.name, folder)
    results = (
        replace(result, prepared=replace(result.prepared, batch=batch))
        for result, batch in zip(part.results, batches, strict=True)
    )
    return replace(part, results=tuple(results))


def blamed(name: str, error: BatchvizError) -> BatchvizError:
    """The error, led by the name of the input if it is that input's fault."""
    if isinstance(error, UnreadableError):
        return UnreadableError(f"{printable(name)}: {error}")
    return error
