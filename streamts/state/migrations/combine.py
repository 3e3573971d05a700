"""Migrations of the pool, the ledger and intervals, from format version 2 on.

What was learned is kept. Forecasts that awaited their values are not, so they go unscored.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamts.kernels.combine import candidates, history
from streamts.kernels.runtime.layout import Layout
from streamts.state.container import StateError
from streamts.state.migrations.steps import Migration, Stored, drop, put, rename, take

# For each of today's candidates, the one of version 2 that it is, or is most like
_CANDIDATES = [*range(9), 4, 9, 10, 11, 12, 17, 13, 14, 15, 16, 18, 19, 19, 19, 18, *range(20, 32)]
_DEPARTURES = "last", "recent", "lasting", "size", "usual_size"
_SECOND_POOL = 32  # the place of the pool's forecast in a row of version 2


def _packed(numbers: Any) -> Any:
    """As the words of `Singles`."""
    return np.ascontiguousarray(np.clip(numbers, -1e30, 1e30), np.float32).view(np.float64)


def _unrolled(stored: Stored, ring: str, size: int) -> Any:
    """A ring's values, newest first, cut or padded to `size`."""
    values, newest = stored[f"{ring}.values"], stored.pop(f"{ring}.newest").astype(int)
    places = (newest[:, None] + np.arange(min(size, values.shape[1]))) % values.shape[1]
    return np.pad(np.take_along_axis(values, places, 1), ((0, 0), (0, size - places.shape[1])))


def _repack_history(stored: Stored, layout: Layout) -> None:
    if "departures" not in stored:  # version 1 had no history
        return
    (size,), (words,) = (layout.fields[f"{ring}.values"].shape for ring in ("values", "residuals"))
    stored["kept"] = np.minimum(stored["count"], min(size, stored["values.values"].shape[1]))
    stored["unit"] = stored["spread"] + history.TINY
    values = stored["values.values"] = _unrolled(stored, "values", size)
    residuals = _unrolled(stored, "residuals", 2 * words) / stored["unit"][:, None]
    stored["residuals.values"] = _packed(residuals)
    for name in (f"echoes.{i}.distances" for i in range(len(history.ECHO_RATES))):
        stored[name] = _packed(stored[name][:, : 2 * layout.fields[name].shape[0]])
    for season, departures in zip(
        ("short", "long"), stored.pop("departures").transpose(1, 2, 0), strict=True
    ):
        stored |= {f"{season}.{n}": x for n, x in zip(_DEPARTURES, departures, strict=True)}
    stored["n_nonzero"] = np.count_nonzero(values, axis=1)
    stored["nonzero_mean"] = values.sum(axis=1) / np.maximum(stored["n_nonzero"], 1)
    stored["idle"] = np.minimum(((values != 0).cumsum(axis=1) == 0).sum(axis=1), stored["kept"])


def _note_expected(stored: Stored, layout: Layout) -> None:
    if "bands.0.pending" in stored:  # version 1 had a pool, but no candidates
        stored["expected"] = stored["bands.0.pending"][:, 0, _SECOND_POOL]


def _repack_band(stored: Stored, layout: Layout) -> None:
    if stored.pop("pending", None) is not None:
        stored["long_spread"] = stored["losses"][:, 0, _CANDIDATES[candidates.MEDIAN_LONG]]
        stored["overlap"] = 0.6 * stored["long_spread"]  # as if it foretold nothing
        stored["phases"] = _packed(stored["phases"])
        for name in "losses", "pulls":
            stored[name] = _packed(stored[name][..., _CANDIDATES])


def _members(names: Iterable[str]) -> list[str]:
    """Where the members lie among a pool's fields, in the order of its weights."""
    found = {tuple(name.split(".")[:4]) for name in names if name.startswith("groups.")}
    places = [place for place in found if place[2] in ("arimas", "smoothers")]
    return [".".join(place) for place in sorted(places, key=lambda p: (*p[:3], int(p[3])))]


def _cut_down_pool(stored: Stored, layout: Layout) -> None:
    old = [take(stored, member) for member in _members(stored)]
    places = {size: places for size, *places in layout.declared["lineage"].value.tolist()}
    if len(old) not in places:
        raise StateError(f"The state was altered: no release had a pool of {len(old)}.")
    for member, place in zip(_members(layout.fields), places[len(old)], strict=True):
        put(stored, member, old[place] if place >= 0 else {})
    for name in "weighting.losses", "weighting.regrets", "weighting.regret_squares":
        stored[name] = stored[name][..., places[len(old)]]


def _note_gap(stored: Stored, layout: Layout) -> None:
    if (gaps := stored.pop("gaps", None)) is not None:
        stored["gap"] = gaps[
            np.arange(len(gaps)), (stored["clock"].astype(int) - 1) % gaps.shape[1]
        ]


def _add_third_lead(stored: Stored, layout: Layout) -> None:
    """A horizon of 3 lay halfway between the leads 2 and 4."""
    if stored["counts"].shape[1:] < layout.fields["counts"].shape:
        for name in "counts", "parameters":
            stored[name] = np.insert(stored[name], 2, stored[name][:, 1:].mean(axis=1), axis=1)


def _mark_ensemble(stored: Stored, layout: Layout) -> None:
    stored |= {f"marks.{name}": stored[f"bounds.{name}"] for name in ("count", "low", "high")}
    stored["marks.last"], stored["marks.total.fallen"] = (
        stored["last"],
        1.0 * (stored["bounds.count"] > 1),
    )


_TO_LEDGER = rename("clock", "ledger.clock"), drop("pending", "issued")

MIGRATIONS: list[Migration] = [
    (3, "combiner", drop("whole", "calibration")),  # which made up for the faults of other weights
    (3, "raw_history", _repack_history),
    (3, "record", _note_expected),
    (3, "band", _repack_band),
    (3, "ensemble", _mark_ensemble),
    (3, "pool", _cut_down_pool),
    (3, "weighting", *_TO_LEDGER),
    (3, "intervals", rename("tails", "calibrator")),
    (3, "calibrator", _add_third_lead, *_TO_LEDGER),
    (3, "spread", _note_gap, *_TO_LEDGER),
]
