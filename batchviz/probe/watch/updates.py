"""Telling the auditor of PyTorch's losses, optimizers and compilers."""

from __future__ import annotations

from typing import Any

from ..audit.auditor import Auditor
from ..audit.weights import weights_of
from .patching import Call, ImportHooks, intercept
from .watcher import Watcher


def attach(hooks: ImportHooks, watcher: Watcher) -> None:
    """Watch PyTorch, if the script imports it."""
    watch = UpdateWatch(watcher.auditor)
    hooks.after_import("torch.autograd", watch.watch_autograd)
    hooks.after_import("torch.optim.optimizer", watch.watch_optimizers)
    hooks.after_import("torch.nn.utils", watch.watch_clipping)
    hooks.intercept("torch", "compile", watch.compile)
    hooks.intercept("torch.cuda.graphs", "CUDAGraph.capture_begin", watch.capture_graph)


class UpdateWatch:
    """Methods that take a `call` are interceptors for `patching.intercept`."""

    def __init__(self, auditor: Auditor) -> None:
        self._auditor = auditor
        self._hooks: list[Any] = []
        self._originals: list[tuple[Any, str, Any]] = []

    def watch_optimizers(self, module: Any) -> None:
        """Attach to `torch.optim.optimizer`."""
        if not hasattr(module, "register_optimizer_step_pre_hook"):
            self._leave_alone("PyTorch is older than 2.0")
            return
        self._intercept(module.Optimizer, "__init__", self._new_optimizer)
        self._intercept(module.Optimizer, "zero_grad", self._zero_grad)
        self._hooks = [
            module.register_optimizer_step_pre_hook(self._before_step),
            module.register_optimizer_step_post_hook(self._after_step),
        ]

    def watch_autograd(self, module: Any) -> None:
        """Attach to `torch.autograd`, through whose `backward` that of a tensor goes."""
        self._intercept(module, "backward", self._backward)

    def watch_clipping(self, module: Any) -> None:
        """Attach to `torch.nn.utils`."""
        for name in ("clip_grad_norm_", "clip_grad_value_"):
            self._intercept(module, name, self._clip)

    def compile(self, call: Call) -> Any:
        """Intercept `torch.compile`, which would compile our hooks into the script's graphs."""
        if not call.keywords.get("disable"):
            self._leave_alone("the script uses `torch.compile`")
        return call()

    def capture_graph(self, call: Call) -> Any:
        """Intercept the recording of a CUDA graph, during which no tensor may be read."""
        self._leave_alone("the script uses CUDA graphs")
        return call()

    def _new_optimizer(self, call: Call) -> None:
        call()
        # Reading a sharded weight takes all ranks, and each times its audits by its own clock.
        if any(type(weight).__name__ == "DTensor" for weight in weights_of(call.args[0])):
            self._leave_alone("the weights are sharded")
        else:
            self._auditor.on_optimizer(call.args[0])

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if not self._auditor.is_resting:
            self._auditor.before_optimizer_step(optimizer)

    def _after_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if not self._auditor.is_resting:
            self._auditor.after_optimizer_step()

    def _zero_grad(self, call: Call) -> Any:
        if not self._auditor.is_resting:
            self._auditor.before_zero_grad(call.args[0])
        return call()

    def _clip(self, call: Call) -> Any:
        if not self._auditor.is_resting:
            self._auditor.before_clipping()
        return call()

    def _backward(self, call: Call) -> Any:
        if call.args and not self._auditor.unwatched:
            self._auditor.before_backward(call.args[0])
        return call()

    def _intercept(self, owner: Any, name: str, interceptor: Any) -> None:
        self._originals.append((owner, name, getattr(owner, name)))
        intercept(owner, name, interceptor)

    def _leave_alone(self, reason: str) -> None:
        """Take everything of ours out of PyTorch."""
        self._auditor.leave_alone(reason)
        while self._hooks:
            self._hooks.pop().remove()
        while self._originals:
            setattr(*self._originals.pop())
