"""Cutting a tokenizer down to the tokens of one batch, so that each capture can carry its own."""

from __future__ import annotations

import json
from collections.abc import Iterable


class Vocabulary:
    """What a `tokenizer.json` needs for decoding: each id's token, and the decoder."""

    def __init__(self, text: str) -> None:
        spec = json.loads(text)
        vocab = spec["model"]["vocab"]
        if isinstance(vocab, dict):
            self._tokens = {number: token for token, number in vocab.items()}
        else:  # A Unigram model lists its tokens in order, each with a score.
            self._tokens = {number: pair[0] for number, pair in enumerate(vocab)}
        self._added = spec.get("added_tokens") or []
        self._tokens.update({added["id"]: added["content"] for added in self._added})
        self._decoder = spec.get("decoder")

    def trimmed(self, ids: Iterable[int]) -> str:
        """Return a `tokenizer.json` that decodes these ids as the whole one does, and no others."""
        kept = set(ids)
        vocab = {self._tokens[each]: each for each in sorted(kept) if each in self._tokens}
        spec = {
            "version": "1.0",
            "added_tokens": [added for added in self._added if added["id"] in kept],
            "decoder": self._decoder,
            "model": {"type": "WordLevel", "vocab": vocab, "unk_token": next(iter(vocab), "")},
        }
        return json.dumps(spec, separators=(",", ":"))
