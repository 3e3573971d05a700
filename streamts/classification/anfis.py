from __future__ import annotations

import contextlib
import functools
import math
import reprlib
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np
from river import base

from streamts.base.checks import check_count
from streamts.base.compiled import spans
from streamts.base.features import is_frame
from streamts.base.regressor import check_weight, check_weights, series_like
from streamts.classification import earlier
from streamts.kernels.learners import softmax
from streamts.kernels.learners.anfis import classes, layers
from streamts.kernels.learners.anfis.rules import show
from streamts.kernels.runtime.layout import Layout, Matrix, Vector
from streamts.regression.anfis import Rule, reading, summary
from streamts.regression.anfis.batches import (
    check_inputs,
    check_pair,
    check_targets,
    not_fitted,
    with_targets,
)
from streamts.regression.anfis.optimizers import Fit, with_flags
from streamts.regression.anfis.settings import FuzzyModel
from streamts.state.container import StateError

MAX_CLASSES = 100


class ANFISClassifier(FuzzyModel, base.Classifier):
    """A fuzzy classifier, for two classes or more, that learns one event at a time.

    Each rule has a linear model for each class. Their weighted average is the class's score, near
    1 on its own rows and near 0 on the rest. A softmax, whose sharpness is learned, makes
    probabilities of the scores. A class may be rare, and may first appear at any time. A row whose
    label is None or NaN is skipped.

    The settings are those of `ANFISRegressor`. The classes share their rules, so time and memory
    hardly depend on how many there are.

    Examples
    --------
    >>> model = ANFISClassifier()
    >>> for t in range(500):
    ...     x = {"temp": 7.3 * t % 40}
    ...     model.learn_one(x, "out" if 15 < x["temp"] < 28 else "in")
    >>> [model.predict_one({"temp": temp}) for temp in (5, 20, 35)]
    ['in', 'out', 'in']
    >>> model.predict_proba_one({"temp": 20})["out"] > 0.9
    True
    """

    _labels: tuple[Any, ...] = ()  # in order of arrival, which gives each class its number

    def _build_layout(self, n_features: int) -> Layout:
        fuzzy = self._fuzzy_layout(n_features, classes=MAX_CLASSES)
        return classes.layout(fuzzy, n_features, MAX_CLASSES)

    def _attributes(self) -> dict[str, Any]:
        return super()._attributes() | {"_labels": self._labels}

    def _restore(self, parts: dict[str, Any]) -> None:
        members = parts["attributes"].pop("_members", None)
        super()._restore(parts)
        if members is not None:
            earlier.take_over(self, members)
        if len(self._labels) != self._fields.fuzzy.rules.n_classes:
            raise StateError("The state was altered: its labels do not match its classes.")

    def _copy(self) -> Self:
        copy = super()._copy()
        copy._labels = self._labels
        return copy

    @property
    def _multiclass(self) -> bool:
        return True

    def _number(self, labels: list[Any]) -> tuple[Vector, tuple[Any, ...]]:
        """Each label's number, or NaN for None, and all labels with the new ones."""
        numbers = {label: float(c) for c, label in enumerate(self._labels)}
        for label in labels:
            if label is not None and label not in numbers:
                _check_count(len(numbers) + 1, label)
                numbers[label] = float(len(numbers))
        return np.array([numbers.get(label, math.nan) for label in labels], float), (*numbers,)

    def learn_one(
        self, x: dict[Any, Any], y: Any, w: float = 1.0, *, sample_weight: float | None = None
    ) -> None:
        """Learn one row. Without a label, it is skipped.

        `w`, or `sample_weight`, is how much the row counts beside the others.
        """
        label, w = _check_label(y), check_weight(w, sample_weight)
        with self._lock:
            (number,), labels = self._number([label if w else None])
            row = self._features.read_usual(x)
            row = self._take_row(x) if row is None else row
            self._learn(number, row, w)
            self._labels = labels

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """The probability of each class that the model has seen."""
        with self._lock:
            row = self._features.read_usual(x)
            row, out = self._read_row(x) if row is None else row, np.empty((1, len(self._labels)))
            self._predict(row[None], out, True)
            return dict(zip(self._labels, out[0].tolist(), strict=True))

    @functools.cached_property
    def _learn(self) -> Callable[..., None]:
        return self._bind(classes.learn_one)

    @functools.cached_property
    def _predict(self) -> Callable[..., None]:
        return self._bind(classes.predict_many)

    def _probabilities(self, table: Matrix, sharpen: bool = True) -> Matrix:
        """A column for each class in order of arrival. Without `sharpen`, the scores."""
        out = np.empty((len(table), len(self._labels)))
        for span in spans(len(out)):
            self._predict(table[span], out[span], sharpen)
        return out

    def learn_many(self, X: Any, y: Any, w: Any = None, *, sample_weight: Any = None) -> None:
        """Learn each row of a data frame, a 2-D array or a list of dicts, in order.

        `w`, or `sample_weight`, has a weight for each row.
        """
        given = _check_labels(y)
        ws = check_weights(w, sample_weight, len(given))
        with self._in_bulk():
            numbers, labels = self._number([c if ws[t] else None for t, c in enumerate(given)])
            table = self._take_table(X, len(ws))
            for span in spans(len(ws)):
                classes.learn_many(self._plan, self._state, numbers[span], table[span], ws[span])
            self._labels = labels

    def predict_many(self, X: Any) -> Any:
        """The likeliest class of each row: a series for a data frame, otherwise an array."""
        return series_like(X, self.predict(X))

    def predict_proba_many(self, X: Any) -> Any:
        """As `predict_proba`, but for a pandas frame, a frame with a column for each class."""
        with self._lock:
            probabilities, classes = self.predict_proba(X), self.classes_
        if is_frame(X) and hasattr(X, "iloc"):
            return type(X)(probabilities, index=X.index, columns=classes)
        return probabilities

    # In batches

    def fit(self, X: Any, y: Any, validation_data: Any = None, verbose: bool | None = None) -> Self:
        """As `ANFISRegressor.fit`. The history holds the mean of the classes' squared errors."""
        fresh = self._twin()  # takes over only if all goes well
        X, (numbers, fresh._labels) = (
            check_inputs(fresh, X),
            fresh._number(_check_labels(check_targets(y))),
        )
        table, numbers = with_targets("y", fresh._take_table(X, len(numbers)), numbers)
        fresh._check_named()
        scored = {"train": (table, numbers)}
        if validation_data is not None:
            inputs, labels = check_pair(validation_data)
            truths = fresh._number(_check_labels(labels))[0]
            scored["val"] = with_targets("validation_data's y", fresh._read(inputs), truths)

        def loss(rows: Matrix, truths: Vector) -> float:
            targets = truths[:, None] == np.arange(len(fresh._labels))
            return float(np.mean((fresh._probabilities(rows, sharpen=False) - targets) ** 2))

        fresh._train(fresh._place_rules(table, numbers), scored, loss, verbose)
        classes.review(fresh._plan, fresh._state, numbers, table)
        self._become(fresh)
        return self

    def _place_rules(self, table: Matrix, numbers: Vector) -> Fit:
        classes.review(self._plan, self._state, numbers, table)
        fuzzy = self._fields.fuzzy
        fuzzy.rules.n_classes = fuzzy.draft.rules.n_classes = len(self._labels)
        return Fit(self._plan, self._state, with_flags(table, self._fields.absence), numbers)

    def predict_proba(self, X: Any) -> Matrix:
        """A row of probabilities for each row of `X`, in the order of `classes_`."""
        with self._lock:
            if not self._labels:
                raise not_fitted()
            order = [self._labels.index(label) for label in self._sorted_labels()]
            return self._probabilities(self._read(X))[:, order]

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row, as an array."""
        with self._lock:
            best = self.predict_proba(X).argmax(axis=1)
            return self.classes_[best]

    def score(self, X: Any, y: Any) -> float:
        """The share of the labelled rows that it gets right."""
        labels, predictions = _check_labels(y), self.predict(X).tolist()
        if len(labels) != len(predictions):
            raise ValueError(f"X has {len(predictions)} rows, but y has {len(labels)} values.")
        pairs = zip(labels, predictions, strict=True)
        return float(np.mean([label == guess for label, guess in pairs if label is not None]))

    # What it has learned

    def _sorted_labels(self) -> list[Any]:
        with contextlib.suppress(TypeError):  # labels of mixed types stay in order of arrival
            return sorted(self._labels)
        return [*self._labels]

    @property
    def classes_(self) -> Any:
        labels = self._sorted_labels()
        if len(set(map(type, labels))) == 1 and np.isscalar(labels[0]):
            return np.array(labels)
        return np.fromiter(labels, object, len(labels))

    @property
    def rules(self) -> dict[Any, list[Rule]]:
        """For each class, a copy of the rules that give its score. Print one to read it."""
        with self._lock:
            twin = self._copy()
        sets = twin._sets()
        return {label: twin._rules_of(c, sets) for c, label in enumerate(twin._labels)}

    def _rules_of(self, c: int, sets: dict[Hashable, list[reading.FuzzySet]]) -> list[Rule]:
        """This leaves class `c` showing, so call it on a copy."""
        rules, totals = self._fields.fuzzy.rules, self._fields.totals
        slopes = dict.fromkeys(self._features.names, 0.0)
        share = 0.0 if rules.n_rules else float(totals[c] / totals.sum())
        line = Rule({}, share, slopes, f"score of {self._labels[c]}")
        show(rules, c)
        if rules.n_rules:  # the tilts are a linear model that all rules share
            logistic, inputs = self._fields.softmax, np.flatnonzero(rules.scales)
            unit = softmax.sharpness(logistic) * rules.scales[0]
            rules.weights[: len(inputs)] += logistic.tilts[c, inputs] / unit
        return reading.read_rules(rules, sets, line, 1.0)

    def describe(self, n_rules: int = 6) -> str:
        """As `ANFISRegressor.describe`. Each rule gives its likeliest class."""
        n_rules = check_count("n_rules", n_rules, 1, summary.MAX_RULES)
        with self._lock:
            twin = self._copy()
        table, names = reading.recent_rows(twin._fields.fuzzy), twin._features.names
        return summary.describe(table, names, twin._probabilities, n_rules, twin._labels)

    def debug_one(self, x: dict[Any, Any]) -> str:
        """For each class, likeliest first, its probability and the rules that give its score."""
        with self._lock:
            twin = self._copy()  # has its own scratch space
        shares, rules, sets, parts = (
            twin.predict_proba_one(x),
            twin._fields.fuzzy.rules,
            twin._sets(),
            {},
        )
        for c, label in enumerate(shares):
            readable = twin._rules_of(c, sets)
            if rules.n_rules:
                parts[label] = reading.explain(
                    rules, readable, rules.scales[0], layers.output(rules)
                )
            else:
                parts[label] = f"No rule applies, so {readable[0]}"
        ranked = sorted(shares, key=lambda label: -shares[label])
        return "\n\n".join(f"{label}: {shares[label]:.1%}\n{parts[label]}" for label in ranked)

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._labels)


def _check_count(n_classes: int, label: Any) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"A classifier takes at most {MAX_CLASSES} classes, and {reprlib.repr(label)} is past "
            "that. For a continuous target, use ANFISRegressor."
        )


def _check_label(y: Any) -> Any:
    """The label as a plain Python value, or None if it is missing."""
    label = y.item() if isinstance(y, np.generic) else y
    if label is None or type(label).__name__ == "NAType" or (type(label) is float and y != y):
        return None
    if not isinstance(label, Hashable):
        raise TypeError(f"y must be a label, but is a {type(label).__name__}.")
    if isinstance(label, float) and not label.is_integer():
        raise ValueError(
            f"Unknown label type: y is {label}, which is continuous. Use ANFISRegressor for it."
        )
    return label


def _check_labels(y: Any) -> list[Any]:
    if not isinstance(y, list):
        y = np.asarray(y, object)
        y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
        if y.ndim != 1:
            raise ValueError(f"y should be a 1d array of labels, but has shape {y.shape}.")
    return [_check_label(label) for label in y]
