"""A `tokenizer.json`, read as data, for turning token ids into text."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from batchviz.model import SettingsError, UnreadableError
from batchviz.model.words import code, printable

FILE_NAME = "tokenizer.json"
MOST_BYTES = 128 << 20
"""Four times the largest in use, which is Gemma's."""
# What decoding gives for bytes that are only the start or the end of a character.
_BROKEN = "\ufffd"
# UTF-8 spends up to four bytes on a character, and a token may end one and begin the next.
_MOST_TOKENS_A_CHARACTER = 8
# The files beside a tokenizer in which transformers keeps the ids that stop generation.
_GENERATION_CONFIGS = ("generation_config.json", "config.json")
# Without those: what Qwen, Llama, Gemma, Mistral, Phi, DeepSeek and gpt-oss end a turn with.
_STOP_TOKEN = re.compile(
    r"</s>|<eos>|<end_of_turn>|<\|(im_end|endoftext|end_of_text|eot_id|eom_id|end|return|call)\|>"
    r"|<｜end▁of▁sentence｜>"
)


class Tokenizer:
    """The decoding half of a tokenizer.

    Attributes:
        text: The JSON that it was read from.
        special: The text of each added token, such as `<|im_end|>`, by id.
    """

    def __init__(self, text: str | bytes) -> None:
        """Raises `UnreadableError` if the text is no `tokenizer.json`."""
        import tokenizers

        try:
            self.text = text if isinstance(text, str) else text.decode()
            read: Any = tokenizers.Tokenizer.from_str(self.text)
            # From tokenizers 1.0 on, decoding takes this step. transformers 5 still needs 0.x.
            self._decoder = read if tokenizers.__version__.startswith("0.") else read.compile()
            added = orjson.loads(self.text).get("added_tokens") or ()
            self.special = {int(each["id"]): str(each["content"]) for each in added}
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in its Rust code is no `Exception`.
            raise UnreadableError(f"It is no tokenizer.json ({printable(error)[:200]}).") from None
        self._pieces: dict[int, str] = {}

    @cached_property
    def size(self) -> int:
        """How many tokens it has."""
        return len(self._decoder.get_vocab())

    def has(self, token_id: int) -> bool:
        """Whether it has a token with this id."""
        return 0 <= token_id < 1 << 32 and self._decoder.id_to_token(token_id) is not None

    def decode(self, ids: Sequence[int]) -> str:
        """The text of some tokens, with the special ones. An id that it lacks gives none."""
        known = [each for each in ids if 0 <= each < 1 << 32]
        return str(self._decoder.decode(known, skip_special_tokens=False))

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """The text of each token. A character that several tokens spell goes to the first."""
        pieces = [self._piece(each) for each in ids]
        start = 0
        while start < len(ids):
            stop = start + 1
            if _BROKEN in pieces[start]:
                for end in range(start + 2, min(start + _MOST_TOKENS_A_CHARACTER, len(ids)) + 1):
                    if _BROKEN not in (text := self._after_a_word(ids[start:end])):
                        pieces[start:end], stop = [text] + [""] * (end - start - 1), end
                        break
            start = stop
        return pieces

    def _piece(self, token_id: int) -> str:
        if token_id not in self._pieces:
            own = self._after_a_word([token_id]) if self.has(token_id) else f"⟨{token_id}⟩"
            self._pieces[token_id] = self.special.get(token_id, own)
        return self._pieces[token_id]

    def _after_a_word(self, ids: Sequence[int]) -> str:
        """The text of tokens in mid-sentence. At the start, many decoders drop a space."""
        return self.decode([*self._word, *ids]).removeprefix(self.decode(self._word))

    @cached_property
    def _word(self) -> list[int]:
        """One token that is plain letters, or none if there is no such token."""
        vocab = self._decoder.get_vocab()
        plain = (each for token, each in vocab.items() if token.lstrip("▁Ġ").isalpha())
        return next(([each] for each in plain if self.decode([each]).strip().isascii()), [])


def is_tokenizer(name: str) -> bool:
    """Whether an uploaded file of this name is taken for a tokenizer."""
    return name.strip().endswith(FILE_NAME)


def tokenizer_file(path: str | Path) -> Path:
    """The `tokenizer.json` that the user means by a file or a model's folder.

    Raises:
        SettingsError: There is none.
    """
    file = Path(path).expanduser()
    file = file / FILE_NAME if file.is_dir() else file
    if not file.is_file() or file.stat().st_size > MOST_BYTES:
        raise SettingsError(f"There is no tokenizer at {code(file)}; give its `{FILE_NAME}`.")
    return file


def read_tokenizer(path: str | Path) -> Tokenizer:
    """The tokenizer at a path that the user gave. Raises `SettingsError` if it is none."""
    file = tokenizer_file(path)
    try:
        return Tokenizer(file.read_bytes())
    except (OSError, UnreadableError) as error:
        raise SettingsError(f"Cannot read the tokenizer {code(file)}: {error}") from None


def eos_ids_at(path: str | Path) -> list[int]:
    """The ids that end a response: as the model's config says, and those named like an EOS.

    Raises:
        SettingsError: There is no tokenizer at `path`.
    """
    file = tokenizer_file(path)
    spec = _json_in(file)
    if "model" not in spec:
        raise SettingsError(f"{code(file)} is no `{FILE_NAME}`.")
    added = spec.get("added_tokens")
    added = [each for each in added if isinstance(each, dict)] if isinstance(added, list) else []
    ids = [each.get("id") for each in added if _STOP_TOKEN.fullmatch(str(each.get("content")))]
    for name in _GENERATION_CONFIGS:
        given = _json_in(file.with_name(name)).get("eos_token_id")
        ids += given if isinstance(given, list) else [given]
    return sorted({each for each in ids if isinstance(each, int) and each >= 0})


def _json_in(file: Path) -> dict[str, Any]:
    """The object in a JSON file; empty if there is none."""
    try:
        found = orjson.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}
