"""The link to a response of a language model's batch."""

from batchviz.present.view_params import Params
from batchviz.ui.state.scene import Scene


def place_params(
    scene: Scene, response: int, token: int | None, *, keep_filter: bool = False
) -> Params:
    """Return the parameters that lead to a response, and to one of its tokens."""
    token_text = "" if token is None else str(token)
    patch = {"batch": str(scene.position), "response": str(response), "at_token": token_text}
    return patch if keep_filter else patch | {"only": "", "find": ""}
