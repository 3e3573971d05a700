from __future__ import annotations

import itertools
import reprlib
from collections.abc import Collection, Hashable, Sequence
from typing import Any, Self

import numpy as np

from streamts.base.checks import check_between, check_count, check_numbers
from streamts.base.features import Names
from streamts.base.regressor import Regressor
from streamts.kernels.learners import linear, rls
from streamts.kernels.learners.anfis import drivers, online
from streamts.kernels.learners.anfis.families import FAMILIES
from streamts.kernels.learners.anfis.rules import Design
from streamts.kernels.learners.anfis.survey import TARGET
from streamts.kernels.runtime.layout import Layout, Matrix, Struct, Vector
from streamts.kernels.runtime.structs import state_of
from streamts.regression.anfis import metrics, reading
from streamts.regression.anfis.optimizers import OPTIMIZERS, Fit
from streamts.regression.rls import RLSRegressor

# A rule has a weight for each input and one more. An update's cost is the square of their total.
USUAL_WEIGHTS, USUAL_RULES = 320, 64
MAX_WEIGHTS = 2_500
USUAL_WINDOW, MAX_WINDOW = 1_024, 100_000
MAX_EPOCHS = 1_000_000


class ANFISRegressor(Regressor):
    """A first-order Takagi-Sugeno fuzzy system that learns one event at a time.

    The prediction is an average of linear models, one for each rule, weighted by how well the
    inputs fit each rule's fuzzy sets. It needs no scaling step and no data in advance. It starts as
    a linear model, and leans on its rules as far as they do better. A feature that is absent, None
    or NaN is unknown, and a row without a target is skipped.

    An update takes O(w²) time for w = rules * (inputs + 1) weights. About once a `window`, the
    rules are rebuilt in O(window * w²). Neither time nor memory grows with the stream.

    Parameters
    ----------
    n_mfs
        The number of sets for each input of a grid.
    mf_type
        "gaussian", "bell", "triangular", "trapezoidal" or "sigmoidal".
    init
        "evolving" puts rules where the data lie. "grid" has a rule for every combination of sets,
        so it suits few inputs.
    max_rules
        The most rules. By default an evolving base has up to 64, and fewer beyond four inputs.
        A grid that would need more is refused.
    optimizer
        How `fit` tunes the premises: "lm" (Levenberg-Marquardt), "hybrid_adam" or "hybrid".
    learning_rate, batch_size
        The step of the hybrid optimizers, in widths of a set, and the rows in a step of Adam.
    epochs
        The number of passes in `fit`.
    overlap
        The width of a new set, relative to the gap to its neighbour.
    margin
        How far the rules reach past each end of an input's range, as a share of that range.
    window
        The number of recent rows that rules are rebuilt from. By default it is 1,024, or 16 for
        each of `max_rules` if that is more, up to 8,192.
    forgetting
        How much weight the past keeps at each row, between rebuilds.

    Examples
    --------
    >>> import math
    >>> model = ANFISRegressor()
    >>> for t in range(1000):
    ...     x = {"angle": 0.37 * t % 6}
    ...     model.learn_one(x, 10 * math.sin(x["angle"]))
    >>> round(model.predict_one({"angle": math.pi / 2}), 1)
    10.0
    """

    _kernels = drivers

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
        self.training_history_: dict[str, list[float]] = {"train": [], "val": []}
        self._start()

    def _rule_limit(self, n_inputs: int) -> int:
        most = max(MAX_WEIGHTS // (1 + n_inputs) - 1, 1)
        if self.init == "evolving":
            usual = min(max(USUAL_WEIGHTS // (1 + n_inputs), 2), USUAL_RULES)
            return min(self.max_rules or usual, most) if n_inputs else 1
        most = min(self.max_rules or most, most)
        if self.n_mfs**n_inputs > most:
            raise ValueError(
                f"A grid of {self.n_mfs} sets on {n_inputs} inputs has {self.n_mfs}**{n_inputs} "
                f"rules, but {'max_rules' if most == self.max_rules else 'the limit'} is {most}. "
                'Use init="evolving", which puts rules only where the data lie, or fewer inputs.'
            )
        return self.n_mfs**n_inputs

    def _fuzzy_layout(self, n_features: int, blank: float) -> Layout:
        limits = [self._rule_limit(n) for n in range(n_features, -1, -1)]  # the worst fails first
        n_mfs = self.n_mfs if self.init == "grid" else 0
        design = Design(self.mf_type, n_mfs, tuple(limits[::-1]), self.overlap, self.margin)
        window = self.window or min(max(USUAL_WINDOW, 16 * (self.max_rules or 0)), 8 * USUAL_WINDOW)
        return online.layout(design, window, self.forgetting, blank)

    def _build_layout(self, n_features: int) -> Layout:
        fuzzy = self._fuzzy_layout(n_features, blank=np.nan)
        return drivers.layout(linear.layout(n_features, self.forgetting), fuzzy)

    def _learner_layout(self, priors: Sequence[float], n_free: int) -> Layout:
        n = len(priors) + n_free
        fuzzy = self._fuzzy_layout(n, blank=0.0)  # a learner sees no NaN
        return drivers.learner_layout(rls.layout(priors, n_free, self.forgetting), fuzzy, n)

    def _from_learner(self, learner: Struct, names: Names) -> Self:
        copy = self._fresh()
        copy._start(names)
        baseline = RLSRegressor(self.forgetting)._from_learner(learner.baseline, names)
        state_of(copy._fields.baseline)[:] = baseline._state
        fuzzy = copy._fields.fuzzy
        state_of(fuzzy)[:] = state_of(learner.fuzzy)
        for columns in (fuzzy.rules.means, fuzzy.rules.fences.T, fuzzy.window.rows[:, TARGET:]):
            columns -= learner.origins
        return copy

    def _fresh(self, **changes: Any) -> Self:
        return type(self)(**self._settings() | changes)

    # In batches

    def fit(self, X: Any, y: Any, validation_data: Any = None, verbose: bool = False) -> Self:
        """Forget everything, and train for `epochs` on all rows at once. `learn_one` can follow.

        `training_history_` gets the mean squared error after each epoch: under "train", and under
        "val" for `validation_data`, a pair `(X, y)` that is only scored. `verbose` prints them.
        """
        fresh = self._fresh()  # takes over only if all goes well
        ys = check_numbers("y", y)
        table, ys = _with_targets("y", fresh._take_table(X, len(ys)), ys)
        scored = {"train": (table, ys)}
        if validation_data is not None:
            if not isinstance(validation_data, tuple | list) or len(validation_data) != 2:
                raise ValueError("validation_data must be a pair (X, y).")
            name, (inputs, targets) = "validation_data's y", validation_data
            scored["val"] = _with_targets(name, fresh._read(inputs), check_numbers(name, targets))

        drivers.learn_linear(fresh._plan, fresh._state, table, ys)
        fit = Fit(fresh._plan, fresh._state, table, ys)
        epochs = fit.epochs(self.optimizer, self.learning_rate, self.batch_size or len(ys))
        for epoch, _ in enumerate(itertools.islice(epochs, self.epochs), 1):
            line = f"Epoch {epoch}"
            for part, (rows, truths) in scored.items():
                loss = float(np.mean((fresh._predict_table(rows) - truths) ** 2))
                fresh.training_history_[part].append(loss)
                line += f" - {part}_loss: {loss:.6g}"
            if verbose:
                print(line)
        fit.finish()
        with self._lock:
            self._start(fresh._features.names, fresh._state)
            self.training_history_ = fresh.training_history_
        return self

    def _read(self, X: Any) -> Matrix:
        table, new = self._features.read_table(X)
        known = np.ascontiguousarray(table[:, : len(self._features.names)])
        if new and known.size and np.isnan(known).all():
            raise ValueError(
                f"X has the columns {reprlib.repr(new)}, but the model has learned from "
                f"{reprlib.repr(self._features.names)}."
            )
        return known

    def predict(self, X: Any) -> Vector:
        """Predict each row, as an array."""
        with self._lock:
            return self._predict_table(self._read(X))

    def evaluate(self, X: Any, y: Any, print_results: bool = True) -> dict[str, float]:
        """Twelve measures of the predictions for `X`. The model learns nothing from them."""
        results = metrics.measure(check_numbers("y", y), self.predict(X))
        if print_results:
            lines = (f"  {name}: {value:.6g}" for name, value in results.items())
            print(f"{type(self).__name__} evaluation:", *lines, sep="\n")
        return results

    # What it has learned

    @property
    def feature_names_in_(self) -> list[Hashable]:
        return list(self._features.names)

    @property
    def rules(self) -> list[reading.Rule]:
        """A copy of the rules in the data's own names and units. Print one to read it."""
        fuzzy = self._fields.fuzzy
        return reading.read_rules(fuzzy, self._linear(), self.mf_type) if fuzzy.window.count else []

    def _linear(self) -> RLSRegressor:
        model = RLSRegressor(self.forgetting)
        model._start(self._features.names, state_of(self._fields.baseline))
        return model

    def membership_curves(
        self, name: Hashable, points: int = 200
    ) -> tuple[Vector, dict[str, Vector]]:
        """Values of a feature, and the degree of each of its sets at them, by label.

        Both are empty for a feature that no rule tests, such as a constant one.
        """
        points, names = check_count("points", points, 2, 1_000_000), self._features.names
        if name not in names:
            raise ValueError(f"The model has no feature {name!r}. It has {reprlib.repr(names)}.")
        sets = reading.read_sets(self._fields.fuzzy.rules, names, self.mf_type).get(name)
        return reading.curves(sets, points, self.init == "grid") if sets else (np.empty(0), {})

    def debug_one(self, x: dict[Any, Any]) -> str:
        """A table of the rules that fire for `x`, strongest first, and what each adds."""
        fuzzy, prediction = self._fields.fuzzy, self.predict_one(x)
        if online.rules_apply(fuzzy, self._features.read_known(x)):
            return reading.explain(fuzzy, self.rules, prediction)
        line = reading.linear_rule(self._linear())
        return f"No rule applies, so {line}\nPrediction: {prediction:.6g}"

    # For scikit-learn

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self._settings()

    def set_params(self, **params: Any) -> Self:
        """Change settings. The model then starts afresh."""
        if unknown := params.keys() - self._settings().keys():
            raise ValueError(f"{type(self).__name__} has no setting {min(unknown)!r}.")
        if params:
            self.__setstate__(self._fresh(**params).__getstate__())
        return self

    def score(self, X: Any, y: Any) -> float:
        """The coefficient of determination, R²."""
        return self.evaluate(X, y, print_results=False)["r2"]

    def __sklearn_is_fitted__(self) -> bool:
        return self._fields.fuzzy.window.count > 0

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(allow_nan=True),
        )


def _check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, but is {reprlib.repr(value)}.")
    return value


def _with_targets(name: str, table: Matrix, ys: Vector) -> tuple[Matrix, Vector]:
    """The rows whose target is known."""
    if len(table) != len(ys):
        raise ValueError(f"{name} has {len(ys)} values, but its X has {len(table)} rows.")
    known = ~np.isnan(ys)
    if not known.any():
        raise ValueError(f"{name} has no values. Pass at least one row with a target.")
    return table[known], ys[known]
