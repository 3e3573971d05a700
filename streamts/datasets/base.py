"""A series that describes itself."""

from __future__ import annotations

from typing import Any

from river.datasets import base

from streamts.base.checks import check_numbers
from streamts.kernels.runtime.layout import Vector

Sample = tuple[dict[str, Any], Any]


class Dataset(base.Dataset[Sample]):
    """A series of `(x, y)` pairs, oldest first. A subclass sets the attributes and `__iter__`.

    Attributes
    ----------
    periods
        The lengths of its seasons in steps, shortest first; `(1,)` if it has none.
    freq
        The length of a step, as pandas spells it; None if steps have no timestamps.
    time
        The key of `x` that holds the timestamp; None if there is none.
    features
        The keys of `x` that hold exogenous features.
    n_samples
        How many pairs it yields; None if that is not known.
    endless
        Whether it never stops.
    source, licence
        Where the data come from, and on what terms.
    """

    periods: tuple[int, ...] = (1,)
    freq: str | None = None
    time: str | None = None
    features: tuple[str, ...] = ()
    n_samples: int | None = None
    endless = False
    source = "unstated"
    licence = "unstated"

    def __init__(self) -> None:
        n_features = len(self.features) + (self.time is not None)
        super().__init__(task=base.REG, n_features=n_features, n_samples=self.n_samples)

    @property
    def period(self) -> int:
        """The shortest season, which is the `m` to give a model that takes only one."""
        return self.periods[0]

    def to_columns(self) -> dict[str, list[Any]]:
        """The lists `ds`, `y` and one for each feature, as a data frame's constructor takes them.

        `ds` holds the timestamps, or else step numbers from 0.
        """
        if self.endless:
            raise ValueError(
                f"This {type(self).__name__} never ends. Give it n_samples, or use take(n)."
            )
        samples = list(self)
        return {
            "ds": [x[self.time] for x, _ in samples] if self.time else list(range(len(samples))),
            "y": [y for _, y in samples],
            **{name: [x.get(name) for x, _ in samples] for name in self.features},
        }

    def to_numpy(self) -> Vector:
        """The targets, with NaN where one is missing."""
        return check_numbers("y", self.to_columns()["y"])

    def __repr__(self) -> str:
        facts = {
            "Samples": "endless" if self.endless else self.n_samples,
            "Frequency": self.freq,
            "Periods": ", ".join(map(str, self.periods)),
            "Features": ", ".join(self.features),
            "Source": self.source,
            "Licence": self.licence,
        }
        summary = (self.__doc__ or "").strip().partition("\n")[0]
        lines = [f"{name:>9}  {fact}" for name, fact in facts.items() if fact]
        return "\n".join([f"{type(self).__name__}: {summary}", *lines])
