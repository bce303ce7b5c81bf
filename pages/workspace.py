"""Everything that is stored."""

from batchviz.ui import browsing

browsing.title()
browsing.listing()
