"""Is this batch healthy?"""

from batchviz.ui import header, welcome
from batchviz.ui.batch import checks, inspector, maps, reading, tables
from batchviz.ui.tokens import responses
from batchviz.ui.widgets.panels import panel

if scene := welcome.scene_or_welcome():
    header.title_row(scene)
    header.finding_cards(scene)
    header.incident(scene)
    reading.read_as(scene)
    if scene.result.batch.responses:
        responses.overview(scene)
    else:
        with panel("picture"):
            maps.map_or_timeline(scene)
        if scene.focus.step is not None:
            with panel("step"):
                inspector.values(scene)
    with panel("columns"):
        tables.columns(scene)
    checks.outcomes(scene)
    header.capture(scene)
    checks.ignoring(scene)
