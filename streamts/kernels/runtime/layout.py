"""A model's fields, declared once by name and packed into two flat float64 vectors.

The **state** holds what a model has learned and nothing else, so a keyed panel is a matrix of
states, and saving is a copy. The **plan** holds what follows from the constructor: settings,
scratch space, and where each array lies. Models with equal settings can share a plan, one thread
at a time.

A new state is all zeros. Kernels set up anything else on first use, so zeroing resets a model.

>>> layout = Layout("mean", rate=Fixed(0.1), count=int, recent=Array(3))
>>> model = layout.view(layout.new_plan(), layout.new_state())
>>> model.count += 1
>>> model.rate, model.count, model.recent
(0.1, 1, array([0., 0., 0.]))
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Cube: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Schema: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]
Struct: TypeAlias = Any  # a model, or a part of one, whose fields are read by name


class Array:
    """A learned float array of the given shape."""

    def __init__(self, *shape: int) -> None:
        self.shape = shape


class Singles(Array):
    """A learned array in single precision, two numbers to a word. Its last axis is even.

    Its numbers must stay finite, so that each word is a finite number too.
    """


class Index(NamedTuple):
    """A learned whole number below `limit`. Loading checks it, so kernels may index with it."""

    limit: int


class Fixed(NamedTuple):
    """A setting: an int, a float, or an array of either. It is not stored."""

    value: Any


class Shared(NamedTuple):
    """A large setting in single precision. Plans hold its address, and no copy of it."""

    value: NDArray[np.float32]


def scratch(*shape: int) -> Fixed:
    """Working space that holds nothing from one call to the next."""
    return Fixed(np.zeros(shape))


class Slot(NamedTuple):
    """How to reach a field. Layouts with equal slots share their compiled code."""

    form: str  # "scalar", "array", "shared" or "struct"
    learned: bool  # whether the values lie in the state, or in the plan
    at: int  # the word of a scalar, or the plan word where the field's address starts
    integer: bool = False
    ndim: int = 0
    child: Kind | None = None
    single: bool = False


class Kind(NamedTuple):
    """What is known of a layout at compile time: everything except sizes and settings."""

    name: str
    slots: tuple[tuple[str, Slot], ...]


class Field(NamedTuple):
    """A learned field's place in the state. Whole numbers have a `limit`."""

    start: int
    shape: tuple[int, ...]
    limit: int | None = None

    def of(self, states: NDArray[np.float64]) -> NDArray[np.float64]:
        """View the field in one state, or in each row of a matrix of states."""
        words = states[..., self.start : self.start + math.prod(self.shape)]
        return words.reshape(states.shape[:-1] + self.shape)


class Plan(np.ndarray):
    """A plan vector that knows its layout, and so which compiled code reads it."""

    layout: Layout

    def __deepcopy__(self, memo: Any) -> Plan:
        return self.layout.new_plan()


class Layout:
    """Named fields: `float`, `int` (never negative), `Index`, an array, a setting or a `Layout`.

    `name` selects the model's own rule in a `generic` kernel. Treat a layout as immutable.
    """

    def __init__(self, name: str, /, **fields: Any) -> None:
        self.kind: Kind
        self.declared = fields
        self.slots: dict[str, Slot] = {}
        self.size = 0  # words of state
        words = 0
        for field, spec in fields.items():  # scalars and addresses first: their places never vary
            if spec is float or spec is int or isinstance(spec, Index):
                self.slots[field] = Slot("scalar", True, self.size, spec is not float)
                self.size += 1
                continue
            if isinstance(spec, Layout):
                slot = Slot("struct", True, words, child=spec.kind)
            elif isinstance(spec, Array):
                single = isinstance(spec, Singles)
                slot = Slot("array", True, words, ndim=len(spec.shape), single=single)
            elif isinstance(spec, Shared):
                slot = Slot("shared", False, words, ndim=spec.value.ndim, single=True)
            else:
                value = np.asarray(spec.value)
                form = "array" if value.ndim else "scalar"
                slot = Slot(form, False, words, value.dtype.kind != "f", value.ndim)
            self.slots[field] = slot
            words += STRUCT_WORDS if slot.form == "struct" else 1 + slot.ndim
        self.kind = Kind(name, tuple(self.slots.items()))
        self._plan = self._place(words)
        self.plan_size = len(self._plan)

    def _place(self, words: int) -> Vector:
        """Give arrays and children their places, and return the plan that records them."""
        head = np.zeros(words, np.int64)
        blocks = [head.view(np.float64)]
        for field, slot in self.slots.items():
            spec = self.declared[field]
            if slot.form == "struct":
                head[slot.at : slot.at + STRUCT_WORDS] = words, self.size, spec.size
                blocks.append(spec._plan)
                words += len(spec._plan)
                self.size += spec.size
            elif isinstance(spec, Array):
                head[slot.at : slot.at + 1 + slot.ndim] = self.size, *spec.shape
                self.size += math.prod(_in_words(spec))
            elif isinstance(spec, Shared):
                head[slot.at : slot.at + 1 + slot.ndim] = spec.value.ctypes.data, *spec.value.shape
            elif isinstance(spec, Fixed):
                value = np.asarray(spec.value, np.int64 if slot.integer else np.float64)
                if slot.form == "scalar":
                    head[slot.at] = value.view(np.int64)
                else:
                    head[slot.at : slot.at + 1 + slot.ndim] = words, *value.shape
                    blocks.append(value.ravel().view(np.float64))
                    words += value.size
        return np.concatenate(blocks)

    def new_plan(self) -> Plan:
        plan = self._plan.copy().view(Plan)
        plan.layout = self
        return plan

    def new_state(self) -> Vector:
        return np.zeros(self.size)

    def view(self, plan: Vector, state: Vector) -> Struct:
        return View(self, np.asarray(plan), state)

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        """Every learned field by its dotted name. Together they cover the state."""
        return dict(self._walk("", 0))

    def _walk(self, prefix: str, base: int) -> Iterator[tuple[str, Field]]:
        head = self._plan.view(np.int64)
        for field, slot in self.slots.items():
            spec = self.declared[field]
            if slot.form == "struct":
                yield from spec._walk(f"{prefix}{field}.", base + int(head[slot.at + 1]))
            elif isinstance(spec, Array):
                yield prefix + field, Field(base + int(head[slot.at]), _in_words(spec))
            elif slot.learned:
                limit = None if spec is float else 2**53 if spec is int else spec.limit
                yield prefix + field, Field(base + slot.at, (), limit)

    @functools.cached_property
    def schema(self) -> Schema:
        """The name and shape of each learned field, in the order of the state."""
        fields = sorted(self.fields.items(), key=lambda named: named[1].start)
        return tuple((name, field.shape) for name, field in fields)

    def adopt(self, old: Layout, states: NDArray[np.float64]) -> NDArray[np.float64]:
        """Copy states of a layout with fewer features into the leading corner of each field."""
        grown = np.zeros((*states.shape[:-1], self.size))
        for name, field in old.fields.items():
            corner: Any = (..., *map(slice, field.shape))
            self.fields[name].of(grown)[corner] = field.of(states)
        return grown


def _in_words(array: Array) -> tuple[int, ...]:
    *leading, last = map(int, array.shape)
    if isinstance(array, Singles) and last % 2:
        raise ValueError("The last axis of Singles must be even.")
    return *leading, last // 2 if isinstance(array, Singles) else last


STRUCT_WORDS = 3  # a child's address: the start of its plan, the start of its state, its size


def many(layouts: Sequence[Layout]) -> Layout:
    """One or more layouts of the same kind, read as `item(many, i)` for i below `many.size`."""
    if len({layout.kind for layout in layouts}) != 1:
        raise TypeError("many() needs one or more layouts of the same kind.")
    children = {str(i): layout for i, layout in enumerate(layouts)}
    group = Layout("many", size=Fixed(len(layouts)), **children)
    group.kind = Kind("many", group.kind.slots[:2])  # the count is data, not a type
    return group


class View:
    """Reads and writes fields by name from Python, as a struct does in compiled code."""

    _layout: Layout
    _plan: Vector
    _state: Vector

    def __init__(self, layout: Layout, plan: Vector, state: Vector) -> None:
        self.__dict__.update(_layout=layout, _plan=plan, _state=state)

    def __getattr__(self, name: str) -> Any:
        if name not in self._layout.slots:
            raise AttributeError(name)
        slot, head = self._layout.slots[name], self._plan.view(np.int64)
        if slot.form == "struct":
            plan, state, size = head[slot.at : slot.at + STRUCT_WORDS]
            child = self._layout.declared[name]
            return View(child, self._plan[plan:], self._state[state : state + size])
        if slot.form == "shared":
            return self._layout.declared[name].value
        words = self._state if slot.learned else head if slot.integer else self._plan
        if slot.form == "scalar":
            return int(words[slot.at]) if slot.integer else float(words[slot.at])
        start, *shape = head[slot.at : slot.at + 1 + slot.ndim]
        numbers = words[start:].view(np.float32) if slot.single else words[start:]
        return numbers[: math.prod(shape)].reshape(shape)

    def __setattr__(self, name: str, value: float) -> None:
        slot = self._layout.slots[name]
        if slot.form != "scalar" or not slot.learned:
            raise AttributeError(f"{name} is not a learned number.")
        self._state[slot.at] = value
