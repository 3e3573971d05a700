"""How far to move from one prediction to another, as from the line's to the rules': as far as paid.

The share is a random walk, tracked by a Kalman filter on the errors that both made before learning.
"""

from __future__ import annotations

from streamts.kernels.running import LARGEST, clip
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Layout, Struct

WALK = 3e-5  # variance that the share gains at each row
NEW_RULES = 0.1  # its variance when the rules have just been replaced
NOISE_RATE = 0.2  # quick, so that a burst of large errors counts for no more than a calm spell

LAYOUT = Layout("blend", share=float, variance=float, noise=float)


@kernel
def observe(blend: Struct, error: float, gap: float) -> None:
    """`error` is the first prediction's, and `gap` is the second less the first."""
    error, gap = clip(error, -LARGEST, LARGEST), clip(gap, -LARGEST, LARGEST)
    miss = error - blend.share * gap
    blend.noise += NOISE_RATE * (miss * miss - blend.noise)
    variance = min(blend.variance + WALK, NEW_RULES)
    total = variance * gap * gap + blend.noise
    if total > 0.0:
        blend.share = clip(blend.share + variance * gap * miss / total, 0.0, 1.0)
        blend.variance = variance * (blend.noise / total)


@kernel
def reconsider(blend: Struct) -> None:
    blend.variance = NEW_RULES


@kernel
def favour_rules(blend: Struct) -> None:
    blend.share = 1.0
