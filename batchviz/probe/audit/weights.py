"""What has happened to each weight since training began: gradients, steps and changes."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from .followers import Followers, sample_of
from .places import Place, caller

# How many of a tensor's numbers are compared to tell whether it has changed.
_SAMPLE = 256


class _OptimizerFacts:
    """One optimizer's history, which outlives it.

    Attributes:
        place: Where it was made.
        discards: How often `zero_grad` threw away gradients before its first step.
        is_cleared: Whether its gradients were ever seen to be cleared after a step.
        stale_steps: How many steps were seen to apply the gradients of the one before again.
        remakes: How often that line has made a new optimizer for weights that were being trained.
        idle_updates: How many updates began with a learning rate that had fallen to 0 or less.
        weights: The ids of its weights.
        with_gradient: Those that have had a gradient at some step.
    """

    def __init__(self, optimizer: Any) -> None:
        self.optimizer = weakref.ref(optimizer)
        self.place = caller()
        self.step_place: Place | None = None
        self.steps = 0
        self.discards = 0
        self.rate = 0.0
        self.is_cleared = False
        self.stale_steps = 0
        self.remakes = self.idle_updates = 0
        self.has_had_rate = False
        self.last_loss = 0
        self.has_old_gradients = False
        self.weights = set(map(id, weights_of(optimizer)))
        self.with_gradient: set[int] = set()


class _Seen(NamedTuple):
    """A weight as it was last seen.

    Attributes:
        module: The id of the one that holds it, if any.
        is_unregistered: Whether its network is kept in a module without being a submodule of it.
    """

    name: str
    module: int | None
    is_matrix: bool
    is_frozen: bool
    is_unregistered: bool = False


class Weights:
    """Follows optimizers and networks, without keeping them alive. Weights go by their ids."""

    def __init__(self) -> None:
        self._start({})
        # By line, the first weight of the latest optimizer that was made there, and its facts.
        self._made_at: dict[Place, tuple[weakref.ref[Any], _OptimizerFacts]] = {}

    def _start(self, optimizers: dict[int, _OptimizerFacts]) -> None:
        """Know nothing but these optimizers. The ids of weights that are gone may be used again."""
        self._optimizers = optimizers
        self._seen: dict[int, _Seen] = {}
        self._networks: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._first_values: dict[int, int] = {}
        self._changed: set[int] = set()
        self._called: set[int] = set()
        self._reached: set[int] = set()
        self._nearest_loss: set[int] = set()
        self._followers = Followers()
        self._aliases: set[tuple[str, str]] = set()

    @property
    def has_optimizer(self) -> bool:
        """Whether the script has made an optimizer."""
        return bool(self._optimizers)

    @property
    def are_settled(self) -> bool:
        """Whether every optimizer has been seen to work, so that its steps can show no more."""
        return all(
            facts.is_cleared
            and facts.with_gradient == facts.weights
            and facts.weights & self._changed
            for facts in self._optimizers.values()
        )

    def add_optimizer(self, optimizer: Any) -> None:
        """Begin to follow an optimizer. Any that are gone, as in a loop of seeds, are dropped."""
        if any(facts.optimizer() is None for facts in self._optimizers.values()):
            live = {key: f for key, f in self._optimizers.items() if f.optimizer() is not None}
            self._start(live)
        facts = self._optimizers[id(optimizer)] = _OptimizerFacts(optimizer)
        for first in weights_of(optimizer)[:1]:
            earlier, before = self._made_at.get(facts.place, (lambda: None, facts))
            if earlier() is first and before.steps and type(optimizer).__name__ != "SGD":
                facts.remakes = before.remakes + 1
            self._made_at[facts.place] = weakref.ref(first), facts

    def add_networks(self, networks: dict[str, Any], lone_weights: dict[str, Any]) -> None:
        """Begin to follow networks, and note the weights from which any change is measured."""
        known = set(map(id, self._networks.values()))
        for name, network in networks.items():
            if id(network) not in known:
                self._networks[name] = network
        self._look()
        self._pair_copies(networks)
        self._note_changes(lone_weights.values())
        for name, weight in lone_weights.items():
            self._seen.setdefault(id(weight), _Seen(name, None, False, False))

    def _pair_copies(self, networks: dict[str, Any]) -> None:
        """Find the matrices that are copies of trained ones, or the same under another name."""
        optimized = self._optimized()
        trained = {self._first_values[id(w)]: w for w in self._all_optimized() if w.ndim > 1}
        for root, network in networks.items():
            for name, module in network.named_modules(prefix=root, remove_duplicate=False):
                for key, weight in module.named_parameters(recurse=False):
                    partner = trained.get(self._first_values.get(id(weight), 0))
                    if partner is weight and id(weight) in self._seen:
                        self._aliases.add((self._seen[id(weight)].name, f"{name}.{key}"))
                    elif partner is not None and id(weight) not in optimized:
                        self._followers.add(weight, partner)

    def note_update(self) -> None:
        """Note the learning rates with which an update begins."""
        for facts in self._optimizers.values():
            groups = getattr(facts.optimizer(), "param_groups", ())
            has_rate = not groups or any(
                group.get("lr") is None or group["lr"] > 0 for group in groups
            )
            facts.idle_updates += facts.has_had_rate and not has_rate
            facts.has_had_rate |= has_rate

    def note_calls(self, modules: Iterable[int]) -> None:
        """Note the ids of modules that have been called."""
        self._called.update(modules)

    def note_step(self, optimizer: Any, losses: int) -> None:
        """Count a step that follows so many losses, and note which weights have a gradient."""
        facts = self._optimizers.get(id(optimizer))
        if facts is None:
            return
        facts.steps += 1
        facts.last_loss = losses
        self._followers.note_step(facts.weights)
        facts.stale_steps += facts.has_old_gradients
        facts.has_old_gradients = False
        if facts.step_place is None:
            facts.step_place = caller()
        if len(facts.with_gradient) < len(facts.weights):
            waiting = (w for w in weights_of(optimizer) if id(w) not in facts.with_gradient)
            facts.with_gradient.update(id(weight) for weight in waiting if has_gradient(weight))
        if facts.weights.isdisjoint(self._changed):
            facts.rate = max(float(group.get("lr") or 0) for group in optimizer.param_groups)
            self._note_changes(w for w in weights_of(optimizer)[-2:] if id(w) in facts.weights)

    def note_zero_grad(self, optimizer: Any) -> None:
        """Count gradients that are about to be thrown away by an optimizer that never stepped."""
        facts = self._optimizers.get(id(optimizer))
        if facts and facts.steps:
            facts.is_cleared = True
        elif facts and any(map(has_gradient, weights_of(optimizer))):
            facts.discards += 1

    def note_cleared(self, loss: int) -> None:
        """Look whether the last step's gradients are gone, before the loss with this number."""
        for facts in self._optimizers.values():
            if facts.with_gradient and not facts.is_cleared:
                used = (w for w in weights_of(facts.optimizer()) if id(w) in facts.with_gradient)
                facts.is_cleared = not any(map(has_gradient, used))
                # Before a later loss they may be new ones, which are being accumulated.
                facts.has_old_gradients |= not facts.is_cleared and loss == facts.last_loss + 1

    def optimized_in(self, tensor: Any) -> dict[int, Any]:
        """Return, by their ids, the weights of optimizers to which a tensor's gradient flows."""
        optimized, found, seen, pending = self._optimized(), {}, set(), [tensor.grad_fn]
        while pending:
            node = pending.pop()
            if node is not None and node not in seen:
                if id(getattr(node, "variable", None)) in optimized:
                    found[id(node.variable)] = node.variable
                seen.add(node)
                pending += [each for each, _ in node.next_functions]
        return found

    def note_loss(self, loss: Any) -> set[int]:
        """Walk a loss's graph, and return the weights that it reaches.

        A weight is *nearest the loss* if no layer of an optimizer lies between the two. That tells
        a critic that was left out of the optimizer from an encoder that is kept fixed.
        """
        optimized = self._optimized()
        reached, seen = set(), set()
        pending = [(loss.grad_fn, True)]
        while pending:
            node, is_nearest = visit = pending.pop()
            if node is None or visit in seen:
                continue
            seen.add(visit)
            if hasattr(node, "variable"):
                reached.add(id(node.variable))
                if is_nearest:
                    self._nearest_loss.add(id(node.variable))
            inputs = [each for each, _ in node.next_functions]
            is_layer = any(_weight_of(each) in optimized for each in inputs)
            pending += [(each, is_nearest and not is_layer) for each in inputs]
        self._reached |= reached
        return reached

    def are_all_optimized(self, modules: Collection[int]) -> bool:
        """Return whether optimizers hold every weight matrix of the modules with these ids."""
        optimized = self._optimized()
        own = (key for key, seen in self._seen.items() if seen.is_matrix and seen.module in modules)
        return optimized.issuperset(own)

    def to_facts(self) -> dict[str, Any]:
        """Return the facts on each optimizer, and on each weight with its optimizer's number."""
        self._look()
        numbers, with_gradient, optimizers = {}, set(), []
        for number, facts in enumerate(self._optimizers.values()):
            numbers.update(dict.fromkeys(facts.weights, number))
            with_gradient |= facts.with_gradient
            optimizers.append(
                {
                    "place": facts.place,
                    "step_place": facts.step_place,
                    "steps": facts.steps,
                    "discards": facts.discards,
                    "rate": facts.rate,
                    "is_cleared": facts.is_cleared,
                    "stale_steps": facts.stale_steps,
                    "remakes": facts.remakes,
                    "idle_updates": facts.idle_updates,
                    "is_reached": not facts.weights.isdisjoint(self._reached),
                    "had_gradient": bool(facts.with_gradient),
                    "has_changed": not facts.weights.isdisjoint(self._changed),
                }
            )
        weights = [
            {
                "name": seen.name,
                "optimizer": numbers.get(key),
                "first_values": self._first_values[key] if seen.is_matrix else None,
                "is_frozen": seen.is_frozen,
                "is_called": seen.module in self._called or key in self._reached,
                "is_nearest_loss": key in self._nearest_loss,
                "is_unregistered": key in self._reached and seen.is_unregistered,
                "had_gradient": key in with_gradient,
                "has_changed": key in self._changed,
                "samples": self._followers.samples(key),
            }
            for key, seen in self._seen.items()
        ]
        aliases = sorted(pair for pair in self._aliases if pair[0] != pair[1])
        return {"optimizers": optimizers, "weights": weights, "aliases": aliases}

    def _all_optimized(self) -> Iterator[Any]:
        for facts in list(self._optimizers.values()):
            yield from weights_of(facts.optimizer())

    def _optimized(self) -> set[int]:
        return set(map(id, self._all_optimized()))

    def _look(self) -> None:
        """Bring what is known of the weights up to date, as far as they are still alive."""
        for facts in self._optimizers.values():
            facts.weights.update(map(id, weights_of(facts.optimizer())))
        self._note_changes(self._all_optimized())
        for root, network in reversed(list(self._networks.items())):  # The first name wins.
            is_inner = any(root.startswith(f"{other}.") for other in self._networks)
            for name, module in network.named_modules(prefix=root):
                for key, weight in module.named_parameters(recurse=False):
                    is_matrix, is_frozen = weight.ndim > 1, not weight.requires_grad
                    seen = _Seen(f"{name}.{key}", id(module), is_matrix, is_frozen, is_inner)
                    self._seen[id(weight)] = seen
                    self._note_changes([weight])

    def _note_changes(self, weights: Iterable[Any]) -> None:
        for weight in weights:
            if id(weight) not in self._changed:
                values = _fingerprint(weight)
                if self._first_values.setdefault(id(weight), values) != values:
                    self._changed.add(id(weight))


def weights_of(optimizer: Any) -> list[Any]:
    """Return the weights that an optimizer holds."""
    groups = getattr(optimizer, "param_groups", ())
    return [weight for group in groups for weight in group["params"]]


def has_gradient(weight: Any) -> bool:
    """Return whether a weight has a gradient that is not all zeros."""
    return weight.grad is not None and bool(weight.grad.is_sparse or weight.grad.any())


def _weight_of(node: Any) -> int | None:
    """Return the id of the weight that a node of a graph stands for, transposed or not."""
    if node is not None and len(node.next_functions) == 1 and node.name() == "TBackward0":
        node = node.next_functions[0][0]
    return id(node.variable) if hasattr(node, "variable") else None


def _fingerprint(weight: Any) -> int:
    """Return a number that changes when a weight does; 0 for a lazy module's, which has none."""
    if type(weight).__name__ == "UninitializedParameter" or weight.is_meta:
        return 0
    return hash(tuple(sample_of(weight, _SAMPLE)))
