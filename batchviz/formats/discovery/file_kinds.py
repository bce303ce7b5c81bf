"""Whether a file in a folder is data, judged from its first bytes.

The app's server asks this of files that nobody has vetted, so nothing is parsed or decompressed.
In doubt a file is data: reading it then says what is wrong, where skipping it could hide a fault.
"""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass

from batchviz.formats import registry


@dataclass(frozen=True)
class FileKind:
    """What a file is.

    Attributes:
        skipped: Why it is no input, as a short phrase; empty if it is one.
        is_column: Whether it is one plain array, which others beside it may complete.
        is_archive: Whether it may hold several inputs.
    """

    skipped: str = ""
    is_column: bool = False
    is_archive: bool = False


DATA = FileKind()

# A JSON file that is longer than this is no file of settings.
_TEXT_BYTES = 1 << 16
# A list of this many numbers is a column. Sizes of layers and shapes are shorter.
_FEWEST_ROWS = 8

# A name decides only where the content says nothing: such a file is then damaged, and not skipped.
_DATA_NAME = re.compile(
    r"\.(bvz|pkl|pickle|dill|joblib|pth?|np[yz]|safetensors|h5|hdf5?|parquet|arrow|feather|"
    r"jsonl?|ndjson|[ct]sv|zip|tar|t?gz|bz2|xz|zst|lz4)$",
    re.IGNORECASE,
)
_ARCHIVE_NAME = re.compile(r"\.(tgz|tar\.\w+)$", re.IGNORECASE)
_SINGLE_ZIP_NAME = re.compile(r"\.(npz|pth?)$", re.IGNORECASE)

_SIGNATURES = {
    "an image": rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|\s*<svg",
    "a video": rb"....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI ",
    "a document": rb"%PDF-|<\?xml",
    "a program": rb"\x7fELF|..\r\n[\0-\3]\0\0\0.{8}[\xe3c]|#!/",
    "TensorBoard events": rb".{4}\0{4}.{4}\x09.{8}\x1a\rbrain\.Event",
    "a notebook": rb'\s*\{\s*"cells": \[\s*(\]|\{\s*"(cell_type|attachments)")',
    # Weights & Biases, SB3's Monitor, and the progress tables of SB3 and of Ray Tune.
    "a log": rb':W&B|#\{"t_start"|[^\n]*(time/total_timesteps|time_this_iter_s)',
    "a notice of dropped captures": rb'\{"writer": "[^"]*", "dropped": \d+(\}\Z|, "run": ")',
}

_NUMBER = r"[-+]?(?:\d[\d.]*(?:e[-+]?\d+)?|\.\d+|nan|inf(?:inity)?)"
_JSON_LIST = re.compile(rf'\s*\[\s*([\[{{"\]]|({_NUMBER}|true|false|null)\s*[,\]])', re.IGNORECASE)
_JSON_OBJECT = re.compile(r'\s*\{\s*["}]')
_JSON_DATA = re.compile(
    "|".join(
        (
            rf"(?<![\w.+-])(?:{_NUMBER}[\s\[\]]*,[\s\[\]]*){{{_FEWEST_ROWS - 1}}}{_NUMBER}",
            # A usual column: as a list, packed by RLlib, or keyed by row number as pandas does.
            r'"(obs|(observation|state|action|act|reward|rew|seq_len|input_id|response)s?)"\s*:'
            r'\s*(\[|"BCJNG|\{\s*"0")',
            r'"0"\s*:\s*[^\s,]{1,40},\s*"1"\s*:',
            r'\}\s*\{\s*"',  # Several documents.
        )
    ),
    re.IGNORECASE,
)
_JSON_STEP = [re.compile(rf'"{name}s?"\s*:\s*[-\dNI]') for name in ("action", "reward")]
_NUMBERS_CELL = re.compile(rf'[\s"\[\]]*{_NUMBER}(?:[\s\[\]]+{_NUMBER})*[\s"\[\]]*', re.IGNORECASE)


def of(name: str, head: Callable[[int], bytes]) -> FileKind:
    """What the file is. `head(n)` gives its first `n` bytes, or all if there are fewer."""
    start = head(registry.HEAD_BYTES)
    found = registry.match(start)
    if found and found not in registry.TEXT_FORMATS:
        is_zip = found is registry.ZIP and not _SINGLE_ZIP_NAME.search(name)
        return FileKind(
            is_column=found is registry.NPY and _is_plain_array(start),
            is_archive=is_zip or found is registry.TAR or bool(_ARCHIVE_NAME.search(name)),
        )
    for what, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return FileKind(what)
    if re.search(r"(^|/)events\.out\.tfevents\.[^/]*$", name):  # Also one that has just been begun.
        return FileKind("TensorBoard events")
    if registry.refusal(start):
        return DATA
    data = head(_TEXT_BYTES)
    if found is registry.REPORT:
        return DATA if b"batchviz" in data else FileKind("a web page")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    if _JSON_OBJECT.match(text):
        is_whole = len(data) < _TEXT_BYTES and text.count("{") == text.count("}")
        return FileKind("settings, with no columns") if is_whole and _is_settings(text) else DATA
    if _DATA_NAME.search(name) or "\0" in text or _JSON_LIST.match(text) or _is_table(text):
        return DATA
    if _is_step_records(text):
        return DATA
    return FileKind("text with no table" if text.strip() else "empty")


def _is_plain_array(start: bytes) -> bool:
    """Whether an npy is one column. Named fields, or one pickled object, are a whole batch."""
    header = start[10:].partition(b"\n")[0]  # After the magic, the version and the length.
    is_one_object = b"'descr': '|O'" in header and b"'shape': ()" in header
    return b"'descr': [" not in header and not is_one_object


def _is_settings(text: str) -> bool:
    """Whether a JSON object shows no sign of a column, and is not one step either."""
    return not _JSON_DATA.search(text) and not all(key.search(text) for key in _JSON_STEP)


def _is_step_records(text: str) -> bool:
    """Whether at least half of the lines are objects of steps, in JSON or as Python prints them."""
    lines = [line for line in text.replace("'", '"').splitlines() if line.strip()]
    records = sum(1 for line in lines if _JSON_OBJECT.match(line) and not _is_settings(line))
    return records > 0 and 2 * records >= len(lines)


def _is_table(text: str) -> bool:
    """Whether at least half of the lines have a cell that holds only numbers."""
    # Markdown and trainers' logs draw tables that begin with a bar. Nobody saves steps so.
    lines = [line for line in text.splitlines() if line.strip()]
    rows = sum(
        any(map(_NUMBERS_CELL.fullmatch, re.split(r"[,;\t|]", line)))
        for line in lines
        if not line.startswith("|")
    )
    return len(lines) > 1 and 2 * rows >= len(lines)
