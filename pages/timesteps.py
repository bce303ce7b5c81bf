"""What happened at this step?"""

from batchviz.ui import header, welcome
from batchviz.ui.batch import inspector
from batchviz.ui.widgets.panels import panel

if (scene := welcome.scene_or_welcome()) and not scene.result.batch.responses:
    scene = inspector.on_a_step(scene)
    header.title_row(scene)
    with panel("map"):
        inspector.controls(scene)
        inspector.faults_by_column(scene)
    with panel("step"):
        inspector.values(scene)
