"""What it means that a feature has no value.

- A flag that is only ever given when it is raised, as sparse encoders give it, is 0 when absent.
- Any other feature is unknown, and its absence has an effect on the target, which is learned:

      effect = sum over features of effects[k] * (absent[k] - shares[k])

  `absent[k]` is 1 or 0, and `shares[k]` is its mean. So a discount that is left out when there is
  none gets the effect of no discount, and a reading that is lost at random gets no effect.
"""

from __future__ import annotations

from streamts.kernels.running import SLOW, rate_after
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Layout, Struct, Vector

UNSEEN, RAISED, SPARSE, NUMBER = 0.0, 1.0, 2.0, 3.0  # a feature's kind; RAISED is always ±1 so far
MOST_EVIDENCE = 100.0  # absences that an effect rests on


def layout(n: int) -> Layout:
    return Layout(
        "absence",
        rows=int,
        kinds=Array(n),
        counts=Array(n),  # rows since the feature was first given
        shares=Array(n),
        effects=Array(n),
        evidence=Array(n),  # the sum of (absent - share)²
    )


@kernel
def note(absence: Struct, x: Vector) -> None:
    """Tell flags from numbers, with one more row to go by."""
    kinds = absence.kinds
    for k in range(len(x)):
        if x[k] != x[k]:
            kinds[k] = SPARSE if kinds[k] == RAISED else kinds[k]
        elif kinds[k] <= RAISED:
            was_absent = kinds[k] == UNSEEN and absence.rows > 0
            kinds[k] = NUMBER if abs(x[k]) != 1.0 else SPARSE if was_absent else RAISED
    absence.rows += 1


@kernel
def complete(absence: Struct, x: Vector, row: Vector) -> float:
    """Write `x` to `row`, with 0 for absent flags. Return the effect of the other absences."""
    kinds, effects, shares, effect = absence.kinds, absence.effects, absence.shares, 0.0
    for k in range(len(x)):
        row[k] = 0.0 if x[k] != x[k] and kinds[k] == SPARSE else x[k]
        effect += effects[k] * ((row[k] != row[k]) - shares[k])
    return effect


@kernel
def learn(absence: Struct, row: Vector, error: float, weight: float) -> None:
    """Least squares for each effect by itself, with steps that add up to less than the error."""
    shares, evidence, total = absence.shares, absence.evidence, 1.0
    for k in range(len(row)):
        absence.counts[k] += absence.kinds[k] != UNSEEN
        if absence.kinds[k] == NUMBER:
            absent = row[k] != row[k]
            shares[k] += rate_after(int(absence.counts[k]), SLOW) * (absent - shares[k])
            total += weight * (absent - shares[k]) ** 2 / (1.0 + evidence[k])
    for k in range(len(row) if total > 1.0 else 0):
        if absence.kinds[k] == NUMBER:
            centred = (row[k] != row[k]) - shares[k]
            absence.effects[k] += weight * centred * error / ((1.0 + evidence[k]) * total)
            evidence[k] = min(evidence[k] + weight * centred * centred, MOST_EVIDENCE)
