"""How a language model's batch is dealt out: ranks by micro-batches."""

from markupsafe import Markup

from batchviz.figures import Focus
from batchviz.present.responses.faults import responses_in
from batchviz.present.responses.ranks import ranks_of
from batchviz.ui.state.scene import Scene
from batchviz.ui.templating import link_attributes, show
from batchviz.ui.tokens.response_links import place_params

_MOST_ROWS_LISTED = 100


def has_ranks(scene: Scene) -> bool:
    """Return whether the batch is a language model's, and its plan deals out whole responses."""
    return scene.result.batch.responses is not None and ranks_of(scene.result) is not None


def picture(scene: Scene) -> bool:
    """Draw the ranks by their micro-batches. Return False if the plan is not of that kind."""
    result = scene.result
    picture = ranks_of(result) if result.batch.responses else None
    if picture is None or result.plan is None:
        return False
    selected = scene.focus.slice

    def to_slice(number: int) -> Markup:
        return link_attributes(scene.link(Focus(slice=number)))

    def to_response(response: int) -> Markup:
        return link_attributes(place_params(scene, response, None) | {"page": "responses"})

    show("responses", "ranks", picture, selected, to_slice)
    if selected is not None:
        held = result.plan.rows_of(selected)[:_MOST_ROWS_LISTED].tolist()
        show("browsing", "micro_batch", selected, held, responses_in(result).count, to_response)
    return True
