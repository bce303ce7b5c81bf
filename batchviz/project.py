"""A project's own defaults: the table `[tool.batchviz]` in its `pyproject.toml`."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from batchviz.model import SettingsError
from batchviz.model.words import printable
from batchviz.settings import Settings, with_eos_ids


class _Project(NamedTuple):
    settings: Settings
    tokenizer: Path | None = None


_NO_PROJECT = _Project(Settings())


def project_settings() -> Settings:
    """The settings of the nearest `pyproject.toml`, from the working directory up, that has any.

    Raises:
        SettingsError: The table is not valid TOML, or a setting in it is wrong.
    """
    return _project().settings


def project_tokenizer() -> Path | None:
    """The path of the tokenizer that those settings name, if any."""
    return _project().tokenizer


def _project() -> _Project:
    here = Path().absolute()
    for folder in (here, *here.parents):
        file = folder / "pyproject.toml"
        try:
            text = file.read_bytes()
        except OSError:
            continue
        if b"tool.batchviz" in text and (project := _parsed(file, text)) is not None:
            return project
    return _NO_PROJECT


@lru_cache(maxsize=4)
def _parsed(file: Path, text: bytes) -> _Project | None:
    """The settings in a file's `[tool.batchviz]`; `None` if it has no such table."""
    import tomllib

    try:
        table = tomllib.loads(text.decode()).get("tool", {}).get("batchviz")
        if table is None:
            return None
        if not table.keys().isdisjoint({"plugin", "plugins"}):
            raise ValueError("A file cannot load code; use --plugin, or install an entry point.")
        given = {key.replace("-", "_"): value for key, value in table.items()}
        if "tokenizer" in given:
            given["tokenizer"] = file.parent / Path(str(given["tokenizer"])).expanduser()
        return _Project(Settings.from_dict(with_eos_ids(given)), given.get("tokenizer"))
    except (ValueError, AttributeError) as error:
        raise SettingsError(f"[tool.batchviz] in {printable(file)}: {error}") from None
