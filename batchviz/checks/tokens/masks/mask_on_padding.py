"""A loss mask that is on where the attention mask is off."""

from collections.abc import Iterator

from batchviz.checks.base import CheckContext, Finding, NotApplicable
from batchviz.checks.tokens.marks import Marks, per_token, responses_of
from batchviz.model import Role
from batchviz.model.tokens.block import count_true
from batchviz.model.words import code, counted

_LACK = "a loss mask and an attention mask"


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields one finding for all responses that are trained on their padding."""
    responses = responses_of(context)
    mask = per_token(responses, _LACK, Role.MASK)
    source = responses.per_token(Role.ATTENTION_MASK) or responses.given_lengths
    if source is None:
        raise NotApplicable(_LACK)
    if marks := Marks.of(responses, lambda block: block.trained > block.attended):
        padding = responses.measure(lambda block: count_true(block.trained > block.attended))
        response = marks.first[0]
        first_rows = responses.spans.origin[marks.where] + marks.tokens[:, 0]
        yield marks.finding(
            f"{code(mask.path)} is on in the padding {marks.place}",
            f"It trains on {counted(int(padding.sum()), 'token')} that {code(source.path)} says "
            f"{'is' if padding.sum() == 1 else 'are'} padding.",
            f"Multiply the loss mask by {code(source.path)}, after the last change to either.",
            mask,
            steps=context.batch.rows.steps(first_rows),
            expected=responses.trained_counts[response] - padding[response],
            actual=responses.trained_counts[response],
        )
