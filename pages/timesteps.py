"""What happened at this step?"""

from batchviz.ui import heading, inspector, start
from batchviz.ui.panels import panel

if scene := start.scene_or_start():
    scene = inspector.on_a_step(scene)
    heading.header(scene)
    with panel("map"):
        inspector.controls(scene)
        inspector.step_lanes(scene)
    with panel("step"):
        inspector.values(scene)
