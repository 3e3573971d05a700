"""Features that seldom change, such as holidays and promotions, until their effect is known.

The first jump in the target that such a flag causes looks like a glitch, and a robust learner would
all but ignore it. So while a flag is new, a jump that comes with it is believed and put down to it.
"""

from __future__ import annotations

from streamts.kernels.running import mean_square, rate_after
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Layout, Struct

RAISED = 1.5  # standard deviations
STILL = 8  # steps by which repeats must outnumber changes
JITTER_RATE = 0.002
CONFIRMATIONS = 3  # times that a raised flag must pass without surprise


def layout(n: int) -> Layout:
    return Layout(
        "flags", lasts=Array(n), stillness=Array(n), confirmations=Array(n), jitters=Array(n)
    )


@kernel
def is_new(flags: Struct, k: int, given: float, square: float) -> bool:
    """Whether feature `k` is a flag, is raised, and has an effect that is not yet confirmed."""
    raised = given * given > RAISED * RAISED * square
    return raised and flags.stillness[k] >= STILL and flags.confirmations[k] < CONFIRMATIONS


@kernel
def abruptness(flags: Struct, k: int, variance: float) -> float:
    """1 for a flag, or a feature that jumps about; 0 for one that moves smoothly."""
    if flags.stillness[k] >= STILL or flags.jitters[k] >= variance:
        return 1.0
    return flags.jitters[k] / variance


@kernel
def doubt(flags: Struct, k: int, given: float, square: float) -> None:
    """Note that the target was held back. If the flag was raised, that may have been its doing."""
    if given * given > RAISED * RAISED * square:
        flags.confirmations[k] = max(flags.confirmations[k] - 1.0, 0.0)


@kernel
def track(flags: Struct, k: int, value: float, count: float) -> None:
    """`count` is how many values came before."""
    if count:
        square = (value - flags.lasts[k]) ** 2
        flags.jitters[k] = mean_square(
            flags.jitters[k], square, rate_after(int(count), JITTER_RATE)
        )
    change = 1.0 if value == flags.lasts[k] else -1.0
    flags.stillness[k] = min(max(flags.stillness[k] + change, 0.0), 4.0 * STILL)
    flags.lasts[k] = value
