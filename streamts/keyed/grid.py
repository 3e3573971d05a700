from __future__ import annotations

from typing import Any

import numpy as np

from streamts.kernels import timeline
from streamts.kernels.layout import Ints
from streamts.keyed import frequency
from streamts.keyed.clock import Clock
from streamts.keyed.frames import Frame


def grid_steps(times: Any, freq: Any, *, tz: str | None = None) -> Ints:
    """The step that a Panel would give each time of one series. The earliest is step 0.

    >>> grid_steps(["2025-01-31", "2025-02-28", "2025-04-30"], "ME")
    array([0, 1, 3])
    """
    grid, frame = frequency.parse(frequency.plain(freq)), Frame({"time": times})
    positions, styles = frame.times(Clock("time", grid, 0, tz, None))
    if frame.faults is not None:
        raise ValueError(next(filter(None, frame.faults)))
    if not frame.size:
        return positions
    layout = timeline.layout(grid.width, grid.stride, 0, 0, (1,))
    line = layout.view(layout.new_plan(), layout.new_state())
    first = int(np.argmin(positions))
    offset = timeline.offset_for(line, int(positions[first]), styles[first])
    steps: Any = timeline.nearest(positions, offset, timeline.width_of(line, styles[first]))  # type: ignore[arg-type]
    return steps - steps[first]
