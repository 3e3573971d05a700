"""Text as categories: `{"colour": "red"}` is read as the flag `{"colour=red": 1}`.

A flag that a row leaves out is 0, so that is all the encoding that text needs.
"""

from __future__ import annotations

import re
import reprlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from streamts.base.compiled import Compiled
from streamts.base.features import is_frame, rows_as_dicts
from streamts.kernels.learners.absence import UNSEEN
from streamts.kernels.runtime.layout import Matrix, Vector

MAX_CATEGORIES = 100  # of one feature
_DECIMAL = re.compile(r"\s*[-+]?(\d*\.\d+([eE][-+]?\d+)?|\d+[eE][-+]\d+)\s*")  # "1E5" may be a code


class Tabular(Compiled):
    """A model of rows, whose features may be text. Its layout has an `absence` field."""

    def _take_row(self, x: Any) -> Vector:
        return super()._take_row(_Encoder(self, learning=True).encode(x))

    def _take_table(self, X: Any, n_rows: int | None = None) -> Matrix:
        return super()._take_table(_Encoder(self, learning=True).encode_table(X), n_rows)

    def _read_row(self, x: Any) -> Vector:
        """The row for a prediction. A category that the model has not learned raises no flag."""
        return self._features.read_known(_Encoder(self, learning=False).encode(x))

    def _read_table(self, X: Any) -> tuple[Matrix, tuple[Hashable, ...]]:
        """As `_read_row`, with the names that the model does not know."""
        table, new = self._features.read_table(_Encoder(self, learning=False).encode_table(X))
        return table[:, : len(self._features.names)].copy(), new


class _Encoder:
    """Replaces text by flags, in the rows of one call."""

    def __init__(self, model: Tabular, learning: bool) -> None:
        self._model, self._learning = model, learning
        self._known = model._features.positions
        self._new: dict[Hashable, bool] = {}  # whether each has had a number, as flags have not

    def encode(self, x: Any) -> Any:
        if type(x) is not dict and not isinstance(x, Mapping):
            return x  # reading it says what is wrong
        row = {}
        for name, value in x.items():
            if isinstance(value, str):
                flag = f"{name}={value}"
                if flag in self._known or flag in self._new or self._admit(name, value):
                    row[flag] = 1.0
            elif name in self._known:
                row[name] = value
            elif not _is_missing(value):
                row[name], self._new[name] = value, True
            elif not self._categories(name):
                row[name] = value
        return row

    def encode_table(self, X: Any) -> Any:
        if is_frame(X) and _has_text(X):
            X = rows_as_dicts(X)
        return [*map(self.encode, X)] if isinstance(X, Sequence) else X

    def _categories(self, name: Hashable) -> int:
        prefix, names = f"{name}=", (*self._known, *self._new)
        return sum(isinstance(other, str) and other.startswith(prefix) for other in names)

    def _has_had_numbers(self, name: Hashable) -> bool:
        if name in self._known:
            return bool(self._model._fields.absence.kinds[self._known[name]] != UNSEEN)
        return self._learning and self._new.get(name, False)

    def _admit(self, name: Hashable, text: str) -> bool:
        """Check a new category. Return whether to keep it."""
        count = self._categories(name)
        if _DECIMAL.fullmatch(text) or (not count and self._has_had_numbers(name)):
            raise TypeError(
                f"Feature {name!r} must be a number, but is text: {reprlib.repr(text)}. "
                "Convert it with float(), or pass None for a missing value."
            )
        if self._learning and count >= MAX_CATEGORIES:
            raise ValueError(
                f"Feature {name!r} may have at most {MAX_CATEGORIES} categories, and "
                f"{reprlib.repr(text)} is one more. Group the rare ones, leave the feature out, "
                "or hash it with River's FeatureHasher."
            )
        if self._learning:
            self._new[f"{name}={text}"] = False
        return self._learning


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or type(value).__name__ == "NAType"


def _has_text(X: Any) -> bool:
    import narwhals as nw

    types = nw.from_native(X, eager_only=True).schema.values()
    return any(kind in (nw.String, nw.Categorical, nw.Enum, nw.Object) for kind in types)
