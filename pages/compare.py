"""What changed between a good batch and a bad one?"""

from batchviz.ui import comparing, heading, start
from batchviz.ui.panels import panel

if scene := start.scene_or_start():
    heading.header(scene)
    if earlier := comparing.choose_earlier(scene):
        with panel("changes"):
            comparing.changes(earlier, scene)
        with panel("timelines"):
            comparing.timelines(earlier, scene)
