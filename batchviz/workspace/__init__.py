"""Stored batches and notes: one folder that outlives the app."""

from batchviz.model.notes import Note, Pin
from batchviz.workspace.current import current, make_current
from batchviz.workspace.entry import (
    BusyError,
    Entry,
    FullError,
    RefusedError,
    RunSummary,
    State,
    WorkspaceError,
)
from batchviz.workspace.inventory import is_workspace, stored_inputs, stored_losses, stored_run
from batchviz.workspace.workspace import Workspace

__all__ = [
    "BusyError",
    "Entry",
    "FullError",
    "Note",
    "Pin",
    "RefusedError",
    "RunSummary",
    "State",
    "Workspace",
    "WorkspaceError",
    "current",
    "is_workspace",
    "make_current",
    "stored_inputs",
    "stored_losses",
    "stored_run",
]
