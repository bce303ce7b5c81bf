"""Everything that is stored."""

from batchviz.ui.history import workspace_list

workspace_list.title()
workspace_list.listing()
