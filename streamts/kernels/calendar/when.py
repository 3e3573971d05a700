"""The time of a layer's next step. It counts steps itself, and a Panel sets it at each value."""

from __future__ import annotations

import numpy as np

from streamts.kernels.calendar.dates import count_to
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Fixed, Index, Ints, Layout, Struct, Vector


def layout(width: int, start: int | None, changes: Ints, shifts: Ints) -> Layout:
    """All are in seconds. The local clock is `shifts[i]` ahead, up to the time `changes[i]`."""
    return Layout(
        "when",
        elapsed=float,  # since `start`
        placed=Index(2),  # whether `seek` has set it
        width=Fixed(width),
        start=Fixed(start or 0),
        has_start=Fixed(start is not None),
        changes=Fixed(changes),
        shifts=Fixed(shifts),
    )


def marks(model: Layout) -> Ints:
    """The words of a model's state that `seek` sets. Its layers must have no `start`."""
    fields = model.fields.items()
    words = [field.start for name, field in fields if f".{name}".endswith(".when.elapsed")]
    return np.array(words, np.int64)


@kernel
def seek(marks: Ints, state: Vector, position: int) -> None:
    """Say that the next step lies at `position`, in microseconds. A trailing copy moves along."""
    leap = position // 1_000_000 - state[marks[0]]
    for mark in marks:
        state[mark] += leap
        state[mark + 1] = 1.0


@kernel
def is_known(when: Struct) -> bool:
    return when.placed + when.has_start > 0


@kernel
def time_of(when: Struct, ahead: int) -> int:
    """The next step is 0 ahead."""
    return when.start + int(when.elapsed) + ahead * when.width


@kernel
def shift_at(when: Struct, time: int) -> int:
    return when.shifts[count_to(when.changes, time)]
