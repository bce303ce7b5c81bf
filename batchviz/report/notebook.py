"""A diagnosis as a notebook shows it: text and a still picture, with no script and no request."""

from typing import Any

from batchviz.diagnosis import Diagnosis, Result
from batchviz.figures import timeline
from batchviz.figures.maps import batch_map, colouring_named
from batchviz.present.batch_table import batches_to_show
from batchviz.present.distributions import distributions
from batchviz.present.pictures import first_picture
from batchviz.report import templating
from batchviz.report.responses import pictures_of
from batchviz.report.stills import still_map, still_timeline

# Each takes about a screen, and is saved in the notebook's file.
_MOST_BATCHES = 3


def notebook_html(diagnosis: Diagnosis) -> str:
    """Return the findings and pictures of the worst batches. Findings may quote values."""
    shown = batches_to_show(diagnosis, _MOST_BATCHES)
    return templating.render("notebook.html", diagnosis=diagnosis, sections=map(_section, shown))


def _section(result: Result) -> dict[str, Any]:
    if responses := pictures_of(result):
        return {"result": result, "responses": responses, "values": distributions(result)}
    picture = first_picture(result)
    if picture == "map":
        image = still_map(batch_map(result, colouring_named(result), static=True))
    else:
        image = still_timeline(timeline(result))
    return {"result": result, "picture": picture, "image": image, "values": distributions(result)}
