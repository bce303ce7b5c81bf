"""The few numbers that say how a batch of responses is doing."""

from batchviz.diagnosis import Result
from batchviz.model.caching import weak_cache
from batchviz.model.digits import spelled
from batchviz.model.tokens.summary import Summary
from batchviz.present.responses.faults import responses_in


@weak_cache
def headline_numbers(result: Result) -> list[tuple[str, str]]:
    """Return each number that the batch tells, as text, after its label."""
    responses = responses_in(result)
    summary = Summary.of(responses, result.settings.eos_id)
    reward = "mean reward" if responses.rewards is not None else "mean sum of reward parts"
    numbers = (
        (reward, summary.reward, lambda value: spelled(value, 3)),
        ("mean length", summary.length, "{:,.0f} tokens".format),
        ("truncated", summary.truncated, "{:.0%}".format),
        ("flat groups", summary.flat_groups, "{:.0%}".format),
        ("tool tokens", summary.tool_tokens or None, "{:.0%}".format),
        ("median log-prob gap", summary.gap, "{:.3f}".format),
        ("version lag", summary.lag, "{:,.0f}".format),
    )
    return [(label, spell(value)) for label, value, spell in numbers if value is not None]
