"""What happened at this step?"""

from batchviz.ui import header, inspector, welcome
from batchviz.ui.panels import panel

if (scene := welcome.scene_or_welcome()) and not scene.result.batch.responses:
    scene = inspector.on_a_step(scene)
    header.title_row(scene)
    with panel("map"):
        inspector.controls(scene)
        inspector.faults_by_column(scene)
    with panel("step"):
        inspector.values(scene)
