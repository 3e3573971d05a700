from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from streamts.base.checks import check_count


class Differencer:
    """The polynomial `(1 - B^m)^d` in the lag operator B. Multiply two to apply both.

    Parameters
    ----------
    d
        How many times to difference.
    m
        The lag of each difference.

    Examples
    --------
    Past values come newest first.

    >>> both = Differencer(d=1) * Differencer(d=1, m=4)
    >>> both.coeffs
    {0: 1, 4: -1, 1: -1, 5: 1}
    >>> past = [12, 7, 9, 5, 8]
    >>> both.diff(10, past)
    1
    >>> both.undiff(1, past)
    10
    """

    def __init__(self, d: int, m: int = 1) -> None:
        self.d = check_count("d", d, 0, 100)
        self.m = check_count("m", m, 1)
        self.coeffs = {k * self.m: (-1) ** k * math.comb(self.d, k) for k in range(self.d + 1)}

    @classmethod
    def from_coeffs(cls, coeffs: Mapping[int, int]) -> Differencer:
        differencer = cls(0)
        differencer.coeffs = {lag: coeff for lag, coeff in coeffs.items() if coeff}
        return differencer

    @property
    def n_required_past_values(self) -> int:
        """The longest lag."""
        return max(self.coeffs)

    def __mul__(self, other: Differencer) -> Differencer:
        product: dict[int, int] = {}
        for lag, coeff in self.coeffs.items():
            for other_lag, other_coeff in other.coeffs.items():
                product[lag + other_lag] = product.get(lag + other_lag, 0) + coeff * other_coeff
        return Differencer.from_coeffs(product)

    def __repr__(self) -> str:
        return f"Differencer.from_coeffs({self.coeffs})"

    def diff(self, p: float, Y: Sequence[float]) -> float:
        """Difference the value `p` that follows `Y`. Values before the start of `Y` are zero."""
        return p + self._past_terms(Y)

    def undiff(self, p: float, Y: Sequence[float]) -> float:
        """The value whose difference after `Y` is `p`."""
        return p - self._past_terms(Y)

    def _past_terms(self, Y: Sequence[float]) -> float:
        return sum(coeff * Y[lag - 1] for lag, coeff in self.coeffs.items() if 0 < lag <= len(Y))
