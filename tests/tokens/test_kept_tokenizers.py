"""The tokenizers that a workspace keeps."""

import pytest

from batchviz.probe.upload import upload_token
from batchviz.workspace import WorkspaceError, tokenizers
from tests.server.running import App
from tests.tokens.batches import TOKENS

CONTENT = (TOKENS / "tokenizer.json").read_bytes()


def test_the_oldest_go_when_they_take_too_much(tmp_path, monkeypatch):
    monkeypatch.setattr(tokenizers, "MOST_BYTES", 2 * len(CONTENT) + 10)
    kept = tokenizers.Tokenizers(tmp_path)
    names = [kept.add(CONTENT + b" " * spaces) for spaces in range(3)]
    assert len(kept.ids()) == 2
    assert kept.get(names[-1]).has(2)


def test_a_folder_that_cannot_be_written_is_the_workspaces_error(tmp_path):
    (tmp_path / "tokenizers").touch()
    with pytest.raises(WorkspaceError, match="Cannot keep the tokenizer"):
        tokenizers.Tokenizers(tmp_path).add(CONTENT)


def test_a_token_that_only_uploads_adds_none(tmp_path):
    with App(tmp_path) as app:
        answers = [
            app.http.post(
                "/api/upload",
                params={"name": "tokenizer.json "},
                content=CONTENT,
                headers={"Authorization": f"Bearer {token}"},
            )
            for token in (upload_token(app.token), app.token)
        ]
    assert [answer.status_code for answer in answers] == [401, 200]
