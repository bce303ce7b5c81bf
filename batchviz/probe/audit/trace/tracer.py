"""Putting a `Trace` into PyTorch for the length of an audit, and taking it out again.

It follows PyTorch 2.0 to 2.13: `torch.overrides.TorchFunctionMode` and its stack of modes.
"""

from __future__ import annotations

import _thread
import functools
import sys
from collections.abc import Callable
from typing import Any

from ...snapshots import class_names
from ..memory import RecurrentStates
from .tracing import Trace

# Operations that are traced before an update's first loss, and after it. Each costs about 10 µs.
_MAX_OPERATIONS = 30_000
# Out of training these take a faster path, with other rounding, unless a mode is active.
_FAST_PATHS = frozenset({"MultiheadAttention", "TransformerEncoder", "TransformerEncoderLayer"})
# Results that are no tensor and hold none. Most operations only read such an attribute.
_PLAIN = frozenset({bool, int, float, str})
# The name under which the `log_prob` of each of these distributions is shown as one operation.
_DISTRIBUTIONS = {
    "Categorical": "log_prob",
    "Bernoulli": "log_prob",
    "Normal": "log_density",
    "MultivariateNormal": "log_density",
    "Beta": "log_density",
}


class Tracer:
    """Once armed, it starts to trace at the first call of a module that records gradients.

    Attributes:
        trace: None unless it is armed.
        states: What recurrent layers were given while it was first armed.
        is_muted: Set while the operations are the probe's own.
    """

    def __init__(
        self, new_trace: Callable[[], Trace], noting_failure: Callable[[str], Any]
    ) -> None:
        self.trace: Trace | None = None
        self._new_trace = new_trace
        self._noting_failure = noting_failure
        self._calls: set[int] = set()
        self._hook: Any = None
        self._mode: Any = None
        self._methods: list[tuple[type, str, Any]] = []
        self.states: RecurrentStates | None = None
        self._thread: int | None = None  # That whose stack of modes holds ours.
        self.is_muted = False

    @property
    def is_spent(self) -> bool:
        """Whether it has traced all that one audit can afford."""
        return self.trace is not None and self.trace.operations > _MAX_OPERATIONS

    def arm(self) -> None:
        """Start a new trace, unless there is one."""
        if self.trace is None:
            torch = sys.modules["torch"]
            self.trace = self._new_trace()
            self._mode = self._mode or _mode(torch, self._observe)
            self._hook = torch.nn.modules.module.register_module_forward_pre_hook(self._on_call)
            for name, operation in _DISTRIBUTIONS.items():
                self._show_method(getattr(torch.distributions, name), "log_prob", operation)
                self._show_method(getattr(torch.distributions, name), "entropy", "entropy")

    def _show_method(self, cls: type, name: str, operation: str) -> None:
        """Have the trace see a method's result as that of one more operation."""
        original = getattr(cls, name)

        @functools.wraps(original)
        def method(distribution: Any, *args: Any, **kwargs: Any) -> Any:
            trace = self.trace if self._thread == _thread.get_ident() else None
            if trace is None:
                return original(distribution, *args, **kwargs)
            trace.is_in_distribution = True
            try:
                result = original(distribution, *args, **kwargs)
            finally:
                trace.is_in_distribution = False
            self._observe(operation, (result, *args, *kwargs.values()), result)
            return result

        self._methods.append((cls, name, method))
        setattr(cls, name, method)

    def begin_update(self) -> None:
        """Give the update its own budget of operations, whatever the rollout has used."""
        if self.trace:
            self.trace.operations = 0

    def stop(self) -> None:
        """Leave PyTorch as it was."""
        self.trace = None
        if self._hook:
            self._hook.remove()
            self._hook = None
        while self._methods:
            cls, name, method = self._methods.pop()
            if getattr(cls, name) is method:  # Or else the script has put its own there.
                setattr(cls, name, method.__wrapped__)
        self.pause()

    def take_calls(self) -> set[int]:
        """Return the ids of the modules that were called since this was last asked."""
        calls, self._calls = self._calls, set()
        return calls

    def resume(self) -> None:
        """Trace this thread's operations, if it is armed and the script has no mode of its own."""
        if self.trace is None or self._thread is not None or self.is_spent:
            return
        torch = sys.modules["torch"]
        modes = torch.overrides._get_current_function_mode_stack()
        # A `with` block pops the top mode, whosever it is. That of `set_default_device` is in none.
        default = getattr(getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None), "device_context", None)
        if all(mode is default for mode in modes):
            self._mode.__enter__()
            self._thread = _thread.get_ident()

    def pause(self) -> None:
        """Take the mode out, if it is on top. Inside an operation it is not, and stays for now."""
        if self._thread == _thread.get_ident():
            modes = sys.modules["torch"].overrides._get_current_function_mode_stack()
            if modes and modes[-1] is self._mode:
                self._mode.__exit__(None, None, None)
                self._thread = None

    def _on_call(self, module: Any, args: Any) -> None:
        self._calls.add(id(module))
        try:
            if self.is_spent or (not module.training and class_names(type(module)) & _FAST_PATHS):
                self.pause()
            elif self._thread is None and sys.modules["torch"].is_grad_enabled():
                self.resume()
            if self.states and not sys.modules["torch"].jit.is_tracing():
                self._muted(self.states.note_call, module, args)
        except Exception:
            self._fail()

    def _observe(self, name: str, args: Any, result: Any) -> None:
        try:
            # `torch.jit.trace` would record our reading of tensors, and warn of it.
            if self.trace and not self.is_muted and not sys.modules["torch"]._C._is_tracing():
                self.trace.operations += 1
                self._muted(self.trace.observe, name, args, result)
        except Exception:
            self._fail()

    def _muted(self, function: Callable[..., None], *args: Any) -> None:
        was_muted, self.is_muted = self.is_muted, True
        try:
            function(*args)
        finally:
            self.is_muted = was_muted

    def _fail(self) -> None:
        """Note the exception that is being handled, and stop."""
        with self._noting_failure("trace an update"):
            self.stop()
            raise


def _mode(torch: Any, observe: Callable[[str, Any, Any], None]) -> Any:
    """Return a mode that runs each operation as it is, and then shows it to `observe`."""
    plain = _PLAIN | {torch.Size, torch.dtype, torch.device}

    class Observing(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = func(*args, **(kwargs or {}))
            if type(result) not in plain:
                name = getattr(func, "__name__", "").strip("_")
                observe(name, (*args, *kwargs.values()) if kwargs else args, result)
            return result

    return Observing()
