"""Rules for the events on the way to a policy's loss. `value_events` says what a rule is."""

from __future__ import annotations

from collections.abc import Iterator

from . import operations as ops
from .marks import LOG_PROB, RATIO, SOFTMAX, SQUASHED, SUBTRACTED, Operation, Origin, event

# A softmax over fewer rows than this may be one over heads or agents.
_FEWEST_ROWS = 8


def softmax(op: Operation) -> Iterator[Origin]:
    """Its input may be probabilities already, or its axis that of the batch."""
    yield SOFTMAX
    logits, made_by = op.inputs[0], op.marks[0].made_by
    if made_by == "softmax" and op.output.requires_grad:
        yield event("softmax twice")
    is_table = logits.ndim == 2 and len(logits) >= _FEWEST_ROWS and logits.shape[1] > 1
    if is_table and made_by == "linear" and ops.first_number(op.args) in (0, -2):
        yield event("softmax over rows")


def log_prob(op: Operation) -> Iterator[Origin]:
    """A distribution's `log_prob`, whose last input is the action."""
    is_density = op.name == "log_density"
    op.made.sign = int(is_density)
    if op.output.requires_grad:
        yield LOG_PROB
        yield event("log_prob", noise=op.marks[-1].numbers("noise")).with_gradient(op.output)


def own_log_prob(op: Operation) -> Iterator[Origin]:
    """The script picks an action's entry of a softmax, and takes the logarithm before or after."""
    before = op.marks[0]
    if SOFTMAX not in before.origins or op.trace.is_in_distribution:
        return
    if op.name == "log" and before.made_by in ("softmax", "add", "clamp"):
        op.made.made_by = "log_softmax"
    is_picked = before.made_by in (("gather", "getitem") if op.name == "log" else ("log_softmax",))
    if is_picked and op.output.requires_grad:
        yield LOG_PROB
        yield event("log_prob", noise=[]).with_gradient(op.output)


def entropy(op: Operation) -> Iterator[Origin]:
    """A distribution's `entropy`, or the script's own `p * log p`, which is its negative."""
    is_own = op.name != "entropy"
    makers = {mark.made_by for mark in op.marks}
    is_product = op.is_live_pair and "log_softmax" in makers and makers & {"softmax", "exp"}
    if op.output.requires_grad and (is_product or not is_own):
        yield event("entropy", is_negative=is_own).with_gradient(op.output)


def noise(op: Operation) -> Iterator[Origin]:
    """Gaussian noise is drawn, as by `sample` and `rsample`."""
    yield Origin("noise")


def fixed_draw(op: Operation) -> Iterator[Origin]:
    """A drawn action goes into a network without a gradient."""
    for tensor, mark in zip(op.inputs, op.marks):
        if not tensor.requires_grad and mark.numbers("noise"):
            yield event("fixed draw", noise=mark.numbers("noise"))


def squash(op: Operation) -> Iterator[Origin]:
    """A drawn action goes through a tanh."""
    if op.output.requires_grad and op.marks[0].numbers("noise"):
        yield SQUASHED
        yield event("squash", noise=op.marks[0].numbers("noise"))


def correction(op: Operation) -> Iterator[Origin]:
    """A logarithm of a drawn action, as the density of a squashed one needs."""
    if op.output.requires_grad and op.marks[0].numbers("noise"):
        is_plain = op.name == "log" and SQUASHED in op.marks[0].origins
        yield event("correction", is_plain=is_plain).with_gradient(op.output)


def soft_value(op: Operation) -> Iterator[Origin]:
    """Follow the sign of a log-density, until it meets a critic's value."""
    signs = [mark.sign for mark in op.marks]
    if not any(signs):
        return
    if op.name in ops.PRODUCTS:
        factors = [each for each in op.args if ops.is_number(each)]
        op.made.sign = sum(signs) * ops.sign_of(factors[0]) if len(factors) == 1 else 0
    elif op.name in ("sum", "neg"):
        op.made.sign = signs[0] if op.name == "sum" else -signs[0]
    elif op.is_pair and not all(signs):
        second = 1 if op.name in ops.ADDITIONS else -1
        if op.marks[signs.index(0)].made_by in ("linear", *ops.MINIMA):
            yield event("soft value", is_added=sum(signs) * second > 0)
        else:
            op.made.sign = signs[0] + signs[1] * second


def difference(op: Operation) -> Iterator[Origin]:
    """Follow a difference of which just one side has a gradient. It gives no origin."""
    if op.name in ops.KEEP_DIFFERENCE:
        op.made.difference = op.marks[0].difference
    elif op.output.requires_grad and ops.is_new_and_old(op.inputs):
        op.made.difference = op.inputs[0].detach(), op.inputs[1], False
    elif op.output.requires_grad and ops.is_new_and_old(op.inputs[::-1]):
        op.made.difference = op.inputs[1].detach(), op.inputs[0], True
    yield from ()


def ratio(op: Operation) -> Iterator[Origin]:
    """The result is `exp(new - old)`, or `new / old` of probabilities."""
    first, mark = op.inputs[0], op.marks[0]
    if not first.requires_grad:
        return
    if op.name == "exp" and mark.difference:
        new, old, is_reversed = mark.difference
    elif op.name != "exp" and mark.made_by in ops.PROBABILITIES and ops.is_new_and_old(op.inputs):
        new, old, is_reversed = first.detach().log(), op.inputs[1].log(), False
    else:
        return
    is_exact = new.device.type == "cpu" and min(new.element_size(), old.element_size()) >= 4
    yield RATIO
    yield event(
        "ratio",
        new=op.trace.copy(new),
        old=op.trace.copy(old),
        is_reversed=is_reversed,
        is_old_computed=op.trace.is_computed(old),
        is_full_precision=is_exact and not op.trace.has_seen_half,
    ).with_gradient(first)


def clipped_ratio(op: Operation) -> Iterator[Origin]:
    """A ratio is clipped between two numbers."""
    bounds = [float(each) for each in op.args[1:] if isinstance(each, (int, float))]
    if RATIO in op.made.origins and op.marks[0].made_by == "exp" and len(bounds) == 2:
        yield event("clip", bounds=bounds)


def bound(op: Operation) -> Iterator[Origin]:
    """The smaller or the larger of two terms with a ratio is taken."""
    if op.is_live_pair and all(RATIO in mark.origins for mark in op.marks):
        yield event("bound", is_max=op.name in ops.MAXIMA).with_gradient(op.output)


def live_advantage(op: Operation) -> Iterator[Origin]:
    """A policy's term is weighted by a difference that has a gradient of its own."""
    if not op.is_live_pair:
        return
    others = [
        (tensor, mark)
        for tensor, mark in zip(op.inputs, op.marks)
        if mark.origins.isdisjoint((LOG_PROB, RATIO))
    ]
    if (
        len(others) == 1
        and SUBTRACTED in others[0][1].origins
        and op.trace.is_first("live advantage")
    ):
        leak = event("live advantage").with_gradient(op.output)
        leak.weights = list(op.trace.optimized_in(others[0][0]).values())
        yield leak


RULES = (
    ({"softmax", "log_softmax", "logsumexp", "gumbel_softmax", "cross_entropy"}, softmax),
    ({"log_prob", "log_density"}, log_prob),
    ({"log", "gather", "getitem"}, own_log_prob),
    ({"entropy", *ops.PRODUCTS}, entropy),
    ({"normal", "randn", "randn_like"}, noise),
    ({"linear", *ops.JOINS}, fixed_draw),
    ({"tanh"}, squash),
    ({"log", "log1p", "softplus", "log_sigmoid", "logaddexp"}, correction),
    ({"sum", "neg", "isub", *ops.PRODUCTS, *ops.ADDITIONS, *ops.SUBTRACTIONS}, soft_value),
    (ops.SUBTRACTIONS | ops.KEEP_DIFFERENCE, difference),
    ({"exp", *ops.DIVISIONS}, ratio),
    ({"clamp", "clip"}, clipped_ratio),
    (ops.MINIMA | ops.MAXIMA, bound),
    (ops.PRODUCTS, live_advantage),
)
"""Each rule, after the names of the operations that it is shown."""
