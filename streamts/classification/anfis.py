from __future__ import annotations

import contextlib
import dataclasses
import reprlib
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from river import base

from streamts.base.features import Names, is_frame, rows_as_dicts
from streamts.base.regressor import series_like
from streamts.kernels.learners import softmax
from streamts.kernels.runtime.layout import Layout, Matrix, Vector
from streamts.regression.anfis import ANFISRegressor, Rule
from streamts.regression.anfis.batches import (
    check_inputs,
    check_pair,
    check_targets,
    not_fitted,
    print_epoch,
)
from streamts.regression.anfis.settings import FuzzyModel

MAX_CLASSES = 100


class ANFISClassifier(FuzzyModel, base.Classifier):
    """A fuzzy classifier, for two classes or more, that learns one event at a time.

    Each class has an `ANFISRegressor`, whose score is near 1 for that class and near 0 for the
    rest. A softmax, whose sharpness is learned, makes probabilities of the scores. A class may
    first appear at any time, and a row whose label is None or NaN is skipped.

    The settings are those of `ANFISRegressor`. So are the time and memory, for each class.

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

    _members: dict[Any, ANFISRegressor]  # under None, one for a class that is yet to appear

    def _build_layout(self, n_features: int) -> Layout:
        return softmax.LAYOUT

    def _start(self, names: Names = (), state: Vector | None = None) -> None:
        super()._start(names, state)
        self._members = {None: ANFISRegressor(**self._settings())}

    def _attributes(self) -> dict[str, Any]:
        return super()._attributes() | {"_members": self._members}

    @property
    def _multiclass(self) -> bool:
        return True

    def _labels(self) -> list[Any]:
        return [*self._members][1:]

    def _scores(self, x: dict[Any, Any]) -> Vector:
        return np.array([self._members[label].predict_one(x) for label in self._labels()], float)

    def _probabilities(self, scores: Vector) -> Vector:
        out = np.empty(len(scores))
        softmax.predict(self._plan, self._state, scores, out)
        return out

    def _sharpen(self, scores: Vector, label: Any) -> None:
        position = self._labels().index(label)
        softmax.learn(self._plan, self._state, scores, position, np.empty(len(scores)))

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Learn one row. Without a label, it is skipped."""
        label = _check_label(y)
        with self._lock:
            members = self._members
            members[None].predict_one(x)  # refuses a bad row
            known = label in members
            if not known:
                _check_count(len(members), label)
                members = members | {label: members[None]._copy()}
            if x.keys() - members[None]._features.positions.keys():
                for member in members.values():  # as if they had always had room for new features
                    member.learn_one(x, None)
            scores = self._scores(x)
            for own, member in members.items():  # if the first takes the row, all do
                member.learn_one(x, None if label is None else float(own == label))
            self._members = members
            if known and label is not None:
                self._sharpen(scores, label)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """The probability of each class that the model has seen."""
        with self._lock:
            probabilities = self._probabilities(self._scores(x)).tolist()
            return dict(zip(self._labels(), probabilities, strict=True))

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn each row of a data frame, a 2-D array or a list of dicts, in order."""
        with self._lock:
            labels, rows = _check_labels(y), rows_as_dicts(X, tuple(self.feature_names_in_))
            if len(rows) != len(labels):
                raise ValueError(f"X has {len(rows)} rows, but y has {len(labels)} values.")
            copy = self._copy()  # takes over only if all goes well
            copy._members = {label: member._copy() for label, member in self._members.items()}
            copy._history = self._history
            for x, label in zip(rows, labels, strict=True):
                copy.learn_one({} if x is None else x, label)
            self._become(copy)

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
        fresh = self._twin()
        X, labels = check_inputs(fresh, X), _check_labels(check_targets(y))
        classes = [label for label in dict.fromkeys(labels) if label is not None]
        if classes:
            _check_count(len(classes), classes[-1])
        if validation_data is not None:
            X_val, y_val = check_pair(validation_data)
            val_labels = _check_labels(y_val)
        for own in [None, *classes]:
            scored = None if validation_data is None else (X_val, _targets(val_labels, own))
            member = fresh._members[own] = ANFISRegressor(**self._settings())
            member.fit(X, _targets(labels, own), scored, verbose=False)
        for scores, label in zip(fresh._score_table(X, classes), labels, strict=True):
            if label is not None:
                fresh._sharpen(scores, label)
        for part, losses in fresh._history.items():
            losses += np.mean([fresh._members[c]._history[part] for c in classes], 0).tolist()
        for epoch in range(self.epochs if (self.verbose if verbose is None else verbose) else 0):
            print_epoch(fresh._history, epoch + 1)
        self._become(fresh)
        return self

    def _score_table(self, X: Any, labels: list[Any]) -> Matrix:
        return np.column_stack([self._members[label].predict(X) for label in labels])

    def predict_proba(self, X: Any) -> Matrix:
        """A row of probabilities for each row of `X`, in the order of `classes_`."""
        with self._lock:
            if not self._labels():
                raise not_fitted()
            scores = self._score_table(check_inputs(self, X), self._sorted_labels())
            return np.array([self._probabilities(row) for row in scores]).reshape(scores.shape)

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
            return sorted(self._labels())
        return self._labels()

    @property
    def classes_(self) -> Any:
        labels = self._sorted_labels()
        if len(set(map(type, labels))) == 1 and np.isscalar(labels[0]):
            return np.array(labels)
        return np.fromiter(labels, object, len(labels))

    @property
    def feature_names_in_(self) -> list[Hashable]:
        return self._members[None].feature_names_in_

    @property
    def rules(self) -> dict[Any, list[Rule]]:
        """For each class, a copy of the rules that give its score. Print one to read it."""
        with self._lock:
            return {
                label: [
                    dataclasses.replace(rule, target=f"score of {label}")
                    for rule in self._members[label].rules
                ]
                for label in self._labels()
            }

    def debug_one(self, x: dict[Any, Any]) -> str:
        """For each class, likeliest first, its probability and the rules that give its score."""
        with self._lock:
            ranked = sorted(self.predict_proba_one(x).items(), key=lambda pair: -pair[1])
            return "\n\n".join(
                f"{label}: {share:.1%}\n{self._members[label]._explain(x, f'score of {label}')}"
                for label, share in ranked
            )

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._labels())


def _targets(labels: list[Any], own: Any) -> list[float | None]:
    return [None if label is None else float(label == own) for label in labels]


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
