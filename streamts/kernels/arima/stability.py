"""Keeps an autoregression from exploding ahead, unless the series itself is doing so.

Weights that were fitted to a spurt of growth have a root r > 1, and would multiply mere noise by r
at each step. Scaling the weight of lag i by r^(-2i) reflects that root to 1 / r. Only the lags
1, 2, ... p are looked at: a seasonal lag compounds once a season, which is slow.
"""

from __future__ import annotations

from streamts.kernels.running import CLIP
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Struct

HALVINGS = 14  # of the interval that holds 1 / r


@kernel
def excess(core: Struct) -> float:
    """1 - 1 / r if a root r is to be reflected, and else 0."""
    lags, changes, p, total = core.history.ar_lags, core.history.changes, 0, 0.0
    while p < len(lags) and lags[p] == p + 1:
        total += abs(verbs.slope(core.learner, p))
        p += 1
    change = changes.values[changes.newest] - core.centre
    foreseen = change * change > CLIP * CLIP * core.storm
    if not total > 1.0 or foreseen or _is_stationary(core, p, 1.0):
        return 0.0
    inverse, step = 0.0, 1.0
    for _ in range(HALVINGS):
        step *= 0.5
        inverse += step if _is_stationary(core, p, inverse + step) else 0.0
    return 1.0 - inverse


@kernel
def damp(core: Struct, excess: float) -> None:
    """Write to `core.damping` the factor that each lag's weight takes in a forecast."""
    factor, lags = 1.0, core.history.ar_lags
    for i in range(len(lags)):
        factor *= (1.0 - excess) * (1.0 - excess)
        core.damping[i] = factor if lags[i] == i + 1 else 1.0


@rare_kernel
def _is_stationary(core: Struct, p: int, scale: float) -> bool:
    """Whether all partial autocorrelations lie within 1, with lag i scaled by `scale` ** i."""
    weights, factor = core.row, 1.0
    for i in range(p):
        factor *= scale
        weights[i] = factor * verbs.slope(core.learner, i)
    for order in range(p - 1, -1, -1):  # the Durbin-Levinson recursion, backwards
        partial = weights[order]
        if not abs(partial) < 1.0:
            return False
        gain = 1.0 / (1.0 - partial * partial)
        for i in range((order + 1) // 2):
            near, far = weights[i], weights[order - 1 - i]
            weights[i] = (near + partial * far) * gain
            weights[order - 1 - i] = (far + partial * near) * gain
    return True
