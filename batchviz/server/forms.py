"""What a page's forms ask for: writing notes, and renaming a batch.

A page sends each change until it hears back, so every one of them can be made twice with no harm.
"""

from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta, Struct

from batchviz.model import BatchvizError
from batchviz.workspace import Pin, Workspace

# The longest note with every character escaped, and a pin with long settings.
MAX_CHANGE_BYTES = 1 << 20

NoteId = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class ChangeError(BatchvizError):
    """A request is not one of the changes."""


class _Change(Struct, tag_field="action", kw_only=True):
    """A form's fields.

    Attributes:
        key: Made up by the page, to tell a note that is sent again from a second one.
    """

    text: str = ""
    author: str = ""
    key: Annotated[str, Meta(max_length=100)] | None = None

    def apply(self, workspace: Workspace) -> None:
        raise NotImplementedError


class _Add(_Change, tag="add"):
    entry: str
    pin: str = "{}"

    def apply(self, workspace: Workspace) -> None:
        pin = msgspec.json.decode(self.pin, type=Pin)
        workspace.notes.add(self.entry, self.author, self.text, pin, self.key)


class _Reply(_Change, tag="reply"):
    note: NoteId

    def apply(self, workspace: Workspace) -> None:
        workspace.notes.reply(self.note, self.author, self.text, self.key)


class _Resolve(_Change, tag="resolve"):
    """Resolves a thread, after adding any reply that was typed there."""

    note: NoteId
    is_resolved: ClassVar[bool] = True

    def apply(self, workspace: Workspace) -> None:
        if self.text.strip():
            workspace.notes.reply(self.note, self.author, self.text, self.key)
        workspace.notes.resolve(self.note, self.is_resolved)


class _Reopen(_Resolve, tag="reopen"):
    is_resolved: ClassVar[bool] = False


class _Edit(_Change, tag="edit"):
    note: NoteId
    was: str | None = None

    def apply(self, workspace: Workspace) -> None:
        workspace.notes.edit(self.note, self.text, self.was)


class _Delete(_Change, tag="delete"):
    note: NoteId

    def apply(self, workspace: Workspace) -> None:
        workspace.notes.delete(self.note)


class _Rename(_Change, tag="rename"):
    entry: str

    def apply(self, workspace: Workspace) -> None:
        workspace.entries.rename(self.entry, self.text)


_CHANGES = _Add | _Reply | _Resolve | _Reopen | _Edit | _Delete | _Rename


def apply_change(workspace: Workspace, body: bytes) -> None:
    """Make the change that a JSON object describes. Numbers may come as text, as from a form.

    Raises:
        BatchvizError: It is malformed, or the workspace refuses it.
    """
    try:
        msgspec.json.decode(body, type=_CHANGES, strict=False).apply(workspace)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ChangeError(f"This is no change that batchviz knows: {error}.") from None
