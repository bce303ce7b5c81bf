"""What changed between a good batch and a bad one?"""

from batchviz.ui import header, welcome
from batchviz.ui.history import comparison
from batchviz.ui.widgets.panels import panel

if scene := welcome.scene_or_welcome():
    header.title_row(scene)
    if earlier := comparison.choose_earlier(scene):
        with panel("changes"):
            comparison.changes(earlier, scene)
            comparison.trends(earlier, scene)
        with panel("timelines"):
            comparison.timelines(earlier, scene)
