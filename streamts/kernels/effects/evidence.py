"""How far a feature is trusted.

Each row is predicted before it is learned. A feature's *evidence* is about the log of how much
likelier the rows were with it than without, under Student's t errors.
"""

from __future__ import annotations

from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel

TAILS = 4.0  # degrees of freedom of the errors
DOUBT, PROOF = 1.0, 3.5  # trust rises from none to full between these
MOST = 16.0  # evidence stays between -PROOF and this, so that trust can turn soon
TINY = 1e-280


@kernel
def trust(evidence: float) -> float:
    return clip((evidence - DOUBT) * (1.0 / (PROOF - DOUBT)), 0.0, 1.0)


@kernel
def width(noise: float) -> float:
    """The square of an error that counts for half, given the mean square error."""
    return TAILS * noise + TINY


@kernel
def weigh(evidence: float, without: float, error: float, noise: float, rows: float) -> float:
    """Add a row's errors, without the feature and with it. It counts as this share of a row."""
    before, after = without * without, error * error
    gain = (TAILS + 1.0) * (before - after) / (before + after + 2.0 * width(noise))
    return clip(evidence + rows * gain, -PROOF, MOST) if gain == gain else evidence
