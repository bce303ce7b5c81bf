"""Batches from RL on language models, from any trainer. A step is a token in the loss.

`sources` finds the table in what a trainer saved, `names` gives its columns their roles,
`storage` finds where each response's cells are, and `frame` lines those up token by token.
"""

from dataclasses import replace

from batchviz.layouts.context import LayoutContext, in_series
from batchviz.layouts.libraries.tokens import frame, names, sources
from batchviz.layouts.libraries.tokens.names import holds_tokens, is_response
from batchviz.layouts.libraries.tokens.sources import Source
from batchviz.model import Batch, Claims, Trait, Tree

__all__ = ["holds_tokens", "is_response", "read"]


def read(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """The batch in a trainer's tensors or samples, or a batch for each step of a log of text."""
    source = sources.source_in(tree)
    if source is None:
        return None
    batches = [_batch(each, context) for each in sources.by_step(source)]
    return in_series([batch] for batch in batches if batch is not None) or None


def _batch(source: Source, context: LayoutContext) -> Batch | None:
    columns = context.columns(source.table, names.roles_in(source.table) | source.roles)
    batch = frame.lined_up(columns)
    if batch is None:
        return None
    has_tokens = Trait.TEXT_ONLY not in batch.traits
    claims = Claims(settings=source.settings, usual_rule="verl.dynamic" if has_tokens else "fixed")
    return replace(batch, layout=source.library, claims=claims, context=source.context)
