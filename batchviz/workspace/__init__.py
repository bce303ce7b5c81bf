"""Stored batches and notes: one folder that outlives the app."""

from batchviz.workspace.current import current, make_current
from batchviz.workspace.inventory import is_workspace, latest_run, stored_sources
from batchviz.workspace.notes import Note, Pin
from batchviz.workspace.records import Entry, FullError, Run, State, WorkspaceError
from batchviz.workspace.workspace import Workspace

__all__ = [
    "Entry",
    "FullError",
    "Note",
    "Pin",
    "Run",
    "State",
    "Workspace",
    "WorkspaceError",
    "current",
    "is_workspace",
    "latest_run",
    "make_current",
    "stored_sources",
]
