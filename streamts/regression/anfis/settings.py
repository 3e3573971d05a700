"""What the ANFIS regressor and classifier share: their settings, and scikit-learn's ways."""

from __future__ import annotations

import itertools
import math
import reprlib
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, Self

import numpy as np
from river import base

from streamts.base.categories import Tabular
from streamts.base.checks import check_between, check_count, check_number
from streamts.base.features import Names
from streamts.kernels.learners.anfis import online
from streamts.kernels.learners.anfis.families import FAMILIES
from streamts.kernels.learners.anfis.rules import Design
from streamts.kernels.runtime.layout import Layout, Matrix, Vector
from streamts.regression.anfis import reading
from streamts.regression.anfis.batches import check_inputs, print_epoch
from streamts.regression.anfis.optimizers import OPTIMIZERS, Fit

# A rule has a weight for each input and one more. An update's cost is the square of their total.
USUAL_WEIGHTS, USUAL_RULES = 320, 64
MAX_WEIGHTS = 2_500
USUAL_WINDOW = 1_024
MAX_WINDOW = 100_000
MAX_EPOCHS = 1_000_000
MAX_NAMED_SETS = 200

Words = dict[str, tuple[float, float]]  # each named set's centre and width


class FuzzyModel(Tabular):
    """`ANFISRegressor` describes the settings."""

    def __init__(
        self,
        n_mfs: int = 2,
        mf_type: str = "gaussian",
        init: str = "evolving",
        max_rules: int | None = None,
        optimizer: str = "lm",
        learning_rate: float = 0.01,
        epochs: int = 10,
        batch_size: int | None = 128,
        overlap: float = 0.5,
        margin: float = 0.1,
        window: int | None = None,
        forgetting: float = 0.9995,
        sets: Mapping[Any, Mapping[str, Any]] | None = None,
        learn_sets: bool = False,
        verbose: bool = False,
        random_state: Any = None,
        shuffle: bool | None = None,
    ) -> None:
        self.n_mfs = check_count("n_mfs", n_mfs, 1, MAX_WEIGHTS)
        self.mf_type = _check_choice("mf_type", mf_type, FAMILIES)
        self.init = _check_choice("init", init, ("evolving", "grid"))
        self.max_rules = None if max_rules is None else check_count("max_rules", max_rules, 1)
        self.optimizer = _check_choice("optimizer", optimizer, OPTIMIZERS)
        self.learning_rate = check_between("learning_rate", learning_rate, 0, 10, above=True)
        self.epochs = check_count("epochs", epochs, 1, MAX_EPOCHS)
        self.batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
        self.overlap = check_between("overlap", overlap, 0.01, 10)
        self.margin = check_between("margin", margin, 0, 10)
        self.window = None if window is None else check_count("window", window, 16, MAX_WINDOW)
        self.forgetting = check_between("forgetting", forgetting, 0, 1, above=True)
        self._words = _check_sets({} if sets is None else sets, self.overlap)
        if learn_sets not in (False, True):
            raise ValueError(f"learn_sets must be True or False, but is {learn_sets!r}.")
        self.sets, self.learn_sets, self.verbose = sets, learn_sets, verbose
        self.random_state, self.shuffle = random_state, shuffle
        self._history: dict[str, list[float]] = {"train": [], "val": []}
        self._start()

    def _key(self) -> Hashable:
        unused = ("sets", "verbose", "random_state", "shuffle")
        settings = [value for name, value in self._settings().items() if name not in unused]
        return type(self), *settings, self._named_counts()

    def _named_counts(self) -> tuple[int, ...]:
        return tuple(map(len, self._words.values()))

    def _fuzzy_layout(self, n_features: int, alone: bool = True, classes: int = 0) -> Layout:
        window = self.window or min(max(USUAL_WINDOW, 16 * (self.max_rules or 0)), 8 * USUAL_WINDOW)
        design = self._rule_design(n_features)._replace(classes=classes)
        return online.layout(design, window, self.forgetting, alone)

    def _rule_design(self, n_features: int) -> Design:
        limits = [self._rule_limit(n) for n in range(n_features, -1, -1)]  # the worst fails first
        n_mfs = self.n_mfs if self.init == "grid" else 0
        shape = self.overlap, self.margin, self._named_counts(), bool(self.learn_sets)
        return Design(self.mf_type, n_mfs, tuple(limits[::-1]), *shape)

    def _rule_limit(self, n_inputs: int) -> int:
        most = max(MAX_WEIGHTS // (1 + n_inputs) - 1, 1)
        if self.init == "evolving":
            usual = min(max(USUAL_WEIGHTS // (1 + n_inputs), 2), USUAL_RULES)
            return min(self.max_rules or usual, most) if n_inputs else 1
        most = min(self.max_rules or most, most)
        counts = sorted([*self._named_counts(), *[self.n_mfs] * n_inputs], reverse=True)
        if (n_rules := math.prod(counts[:n_inputs])) > most:
            raise ValueError(
                f"A grid on {n_inputs} inputs has {reprlib.repr(n_rules)} rules, but "
                f"{'max_rules' if most == self.max_rules else 'the limit'} is {most}. "
                'Use init="evolving", which puts rules only where the data lie, or fewer inputs.'
            )
        return n_rules

    def _start(self, names: Names = (), state: Vector | None = None) -> None:
        super()._start(names, state)
        for k, name in enumerate(names if self._words else ()):
            vocabulary = self._fields.fuzzy.draft.vocabulary
            if name in self._words and not vocabulary.widths[k].any():  # or else they have learned
                centres, widths = zip(*self._words[name].values(), strict=True)
                vocabulary.centres[k, : len(centres)] = centres
                vocabulary.widths[k, : len(widths)] = widths

    def _grow(self, new: Names) -> None:
        if self._features.names or self._state.any():
            super()._grow(new)
        else:  # copying so many empty fields would make the first event the slowest
            self._start(new)

    def _check_named(self) -> None:
        if absent := [name for name in self._words if name not in self._features.names]:
            raise ValueError(
                f"sets names {absent[0]!r}, but X has {reprlib.repr(self._features.names)}."
            )

    def _train(
        self,
        fit: Fit,
        scored: dict[str, tuple[Matrix, Vector]],
        loss: Callable[[Matrix, Vector], float],
        verbose: bool | None,
    ) -> None:
        """Run the epochs, and record the `loss` on each part of `scored` after each."""
        batch_size = self.batch_size or len(scored["train"][1])
        epochs = fit.epochs(self.optimizer, self.learning_rate, batch_size)
        for epoch, _ in enumerate(itertools.islice(epochs, self.epochs), 1):
            for part, (rows, truths) in scored.items():
                self._history[part].append(loss(rows, truths))
            if self.verbose if verbose is None else verbose:
                print_epoch(self._history, epoch)
        fit.finish()

    def _read(self, X: Any) -> Matrix:
        known, new = self._read_table(check_inputs(self, X))
        if new and known.size and np.isnan(known).all():
            raise ValueError(
                f"X has the columns {reprlib.repr(new)}, but the model has learned from "
                f"{reprlib.repr(self._features.names)}."
            )
        return known

    def _sets(self) -> dict[Hashable, list[reading.FuzzySet]]:
        fuzzy, names = self._fields.fuzzy, self._features.names
        return reading.read_sets(fuzzy, names, self.mf_type, self._words)

    @property
    def training_history_(self) -> dict[str, list[float]]:
        """The mean squared error after each epoch of `fit`, under "train" and "val"."""
        return self._history

    def _attributes(self) -> dict[str, Any]:
        return super()._attributes() | {"_history": self._history}

    def _copy(self) -> Self:
        return self._twin(self._features.names, self._state.copy())

    def _become(self, other: Self) -> None:
        with self._lock:
            self._unbind()
            vars(self).update(vars(other), _lock=self._lock)

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        kind = "classifier" if isinstance(self, base.Classifier) else "regressor"
        own = {f"{kind}_tags": getattr(utils, f"{kind.title()}Tags")()}
        return utils.Tags(
            kind, utils.TargetTags(True), input_tags=utils.InputTags(allow_nan=True), **own
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self._settings()

    def set_params(self, **params: Any) -> Self:
        """Change settings. The model then starts afresh."""
        if unknown := params.keys() - self._settings().keys():
            raise ValueError(f"{type(self).__name__} has no setting {min(unknown)!r}.")
        if params:
            self._become(type(self)(**self._settings() | params))
        return self

    @property
    def feature_names_in_(self) -> list[Hashable]:
        return list(self._features.names)

    @property
    def n_features_in_(self) -> int:
        if not self.feature_names_in_:
            raise AttributeError("n_features_in_ is known once the model has learned a feature.")
        return len(self.feature_names_in_)


def _check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, but is {reprlib.repr(value)}.")
    return value


def _check_sets(sets: Any, overlap: float) -> dict[Hashable, Words]:
    if not isinstance(sets, Mapping) or not all(
        isinstance(words, Mapping) and words and all(isinstance(word, str) for word in words)
        for words in sets.values()
    ):
        raise ValueError(
            'sets must name the sets of each feature, as in {"temp": {"cold": 0, "hot": (30, 5)}}, '
            f"but is {reprlib.repr(sets)}."
        )
    check_count("The number of named sets", sum(map(len, sets.values())), 0, MAX_NAMED_SETS)
    return {name: _check_words(f"sets[{name!r}]", words, overlap) for name, words in sets.items()}


def _check_words(name: str, words: Mapping[str, Any], overlap: float) -> Words:
    """A set without a width gets `overlap` times the gap to its nearest neighbour."""
    given = {}
    for word, place in words.items():
        numbers = [check_number(f"{name}[{word!r}]", number) for number in np.ravel(place).tolist()]
        if (
            len(numbers) not in (1, 2)
            or np.isnan(numbers).any()
            or min(numbers[1:], default=1) <= 0
        ):
            raise ValueError(
                f"{name}[{word!r}] must be a centre, or a centre and a positive width, "
                f"but is {reprlib.repr(place)}."
            )
        given[word] = numbers
    centres, checked = [numbers[0] for numbers in given.values()], {}
    if len(set(centres)) < len(centres):
        raise ValueError(f"{name} has two sets with the same centre.")
    for word, (centre, *width) in given.items():
        gaps = [abs(other - centre) for other in centres if other != centre]
        if not width and not gaps:
            raise ValueError(f"{name}[{word!r}] is the only set, so it needs (centre, width).")
        size = width[0] if width else overlap * min(gaps)
        upper = centre > (min(centres) + max(centres)) / 2  # such sets are mirrored
        checked[word] = centre, -size if upper else size
    return checked
