"""What a pickle gets in place of the classes and functions that it names."""

from abc import ABC, abstractmethod
from functools import lru_cache
from operator import attrgetter
from typing import Any

from batchviz.formats.limits import Budget
from batchviz.model import Instance


class Deferred(ABC):
    """A value that is built only once the whole pickle is read, and only if the tree uses it."""

    __slots__ = ()

    @abstractmethod
    def build(self, budget: Budget) -> Any:
        """The value."""

    def __setstate__(self, state: Any) -> None:
        """Ignored, so that a pickle cannot rewrite what was checked."""
        return


class StandIn:
    """Records everything that a pickle does to an object, and does none of it."""

    args: tuple[Any, ...]
    named: dict[str, Any]
    items: dict[Any, Any]
    elements: list[Any]
    state: Any = None

    def __new__(cls, /, *args: Any, **named: Any) -> "StandIn":
        self = object.__new__(cls)
        self.args, self.named, self.items, self.elements = args, named, {}, []
        return self

    def __call__(self, /, *args: Any, **named: Any) -> "StandIn":
        return type(self)(*args, **named)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def extend(self, elements: list[Any]) -> None:
        """How a pickle fills a subclass of list."""
        self.elements += elements

    def append(self, element: Any) -> None:
        """As `extend`, for one element."""
        self.elements.append(element)

    add = append

    def as_instance(self) -> Instance:
        """The record, with its contents still raw."""
        kind, state = type(self), self.state
        halves = state if type(state) is tuple and len(state) == 2 else (state,)  # dict, slots
        attrs = dict(self.named)
        if all(half is None or type(half) is dict for half in halves):
            for half in halves:
                attrs.update(half or {})
        else:
            attrs["__state__"] = state
        args = (*self.args, self.elements) if self.elements else self.args
        return Instance(kind.__name__, kind.__module__, self.items, attrs, args)

    @staticmethod
    def parts_of(cells: list["StandIn"]) -> list[list[Any]]:
        """The `items`, the `attrs` and the `args` that `as_instance` gives for each cell."""
        named, elements, states = (_each(cells, name) for name in ("named", "elements", "state"))
        kinds = set(map(type, states))
        if any(named) or any(elements) or kinds not in ({dict}, {type(None)}):
            records = list(map(StandIn.as_instance, cells))
            return [_each(records, name) for name in ("items", "attrs", "args")]
        return [_each(cells, "items"), states if dict in kinds else named, _each(cells, "args")]


def _each(objects: list[Any], name: str) -> list[Any]:
    return list(map(attrgetter(name), objects))


@lru_cache(1024)
def stand_in_class(module: str, name: str) -> type[StandIn]:
    """A class with this name and nothing else of the original."""
    return type(name.rpartition(".")[2], (StandIn,), {"__module__": module})


def is_stand_in_class(value: Any) -> bool:
    """Whether `value` is what a pickle got for a name."""
    return isinstance(value, type) and issubclass(value, StandIn)


def _reconstruct(kind: Any, base: Any, contents: Any) -> StandIn:
    """How protocols 0 and 1 make an object."""
    made = kind(*contents) if type(contents) is tuple else kind()
    if type(contents) is dict:
        made.items = contents
    elif type(contents) is list:
        made.elements = contents
    return made


def _class_by_value(metaclass: Any, name: Any, *definition: Any) -> type[StandIn]:
    """How cloudpickle and dill embed a class that cannot be imported."""
    return stand_in_class("__main__", str.strip(name))


def _latin1(text: Any = "", encoding: Any = "latin1") -> Any:
    """How protocols below 3 spell bytes. No codec is looked up by the name in the file."""
    if isinstance(text, str):
        return text.encode("latin1")
    if isinstance(text, int):
        raise ValueError("bytes are made from a number")
    return text


WORKING: dict[tuple[str, str], Any] = {
    ("_codecs", "encode"): _latin1,
    ("builtins", "bytes"): _latin1,
    ("builtins", "bytearray"): _latin1,
    ("copyreg", "_reconstructor"): _reconstruct,
    ("cloudpickle", "_make_skeleton_class"): _class_by_value,
    ("ray", "_make_skeleton_class"): _class_by_value,
    ("dill", "_create_type"): _class_by_value,
    ("dill", "_create_namedtuple"): lambda name, *fields: _class_by_value(None, name),
    ("dill", "_load_type"): lambda name: stand_in_class("builtins", str.strip(name)),
}
