"""The values that a series can take, for a layer that has `fields` among its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Fixed, Struct


def fields(limits: Sequence[float]) -> dict[str, Any]:
    return {
        "floor": Fixed(float(limits[0])),
        "ceiling": Fixed(float(limits[1])),
        "negative": int,  # whether any value has been
        "whole": int,  # whether any has been a whole number
        "fractional": int,  # and whether any has not
    }


@kernel
def observe(layer: Struct, y: float) -> None:
    if y == y:
        layer.negative |= y < 0.0
        layer.whole |= y == np.rint(y)
        layer.fractional |= y != np.rint(y)


@kernel
def lowest(layer: Struct) -> float:
    """Unless it was given a floor, a series that has never been negative stays so."""
    unbounded = layer.floor == -math.inf
    return min(0.0, layer.ceiling) if unbounded and not layer.negative else layer.floor


@kernel
def rounded(layer: Struct, quantile: float) -> float:
    """The quantiles of whole numbers are whole."""
    return np.rint(quantile) + 0.0 if layer.whole and not layer.fractional else quantile
