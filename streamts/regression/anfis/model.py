from __future__ import annotations

import reprlib
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from streamts.base.checks import check_count, check_numbers
from streamts.base.features import Names
from streamts.base.regressor import Regressor
from streamts.kernels.arima import hedging
from streamts.kernels.learners import regressor, rls
from streamts.kernels.learners.anfis import building, drivers, online
from streamts.kernels.learners.anfis.survey import TARGET
from streamts.kernels.runtime.layout import Layout, Matrix, Struct, Vector
from streamts.kernels.runtime.structs import state_of
from streamts.regression.anfis import metrics, reading, summary
from streamts.regression.anfis.batches import (
    check_inputs,
    check_pair,
    check_targets,
    not_fitted,
    with_targets,
)
from streamts.regression.anfis.optimizers import Fit, with_flags
from streamts.regression.anfis.settings import FuzzyModel
from streamts.regression.rls import RLSRegressor


class ANFISRegressor(FuzzyModel, Regressor):
    """A first-order Takagi-Sugeno fuzzy system that learns one event at a time.

    The prediction is an average of linear models, one for each rule, weighted by how well the
    inputs fit each rule's fuzzy sets. It needs no scaling step and no data in advance. It starts as
    a linear model, and leans on its rules as far as they do better. The rules test only the inputs
    that they need. Features may be text, or absent, and a row without a target is skipped.

    An update takes O(w²) time for w = rules * (inputs + 1) weights. About once a `window`, the
    rules are rebuilt, a little at each event. Neither time nor memory grows with the stream.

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
        The most weight that the past keeps at each row. Where recent errors show that the model
        lags, it forgets faster. With 1, it forgets nothing between rebuilds.
    sets
        Your own fuzzy sets for some features, such as `{"temp": {"cold": 0, "hot": (30, 5)}}`.
        Each is a centre, or a centre and a width. The rules then test that feature in those words.
    learn_sets
        Whether those sets may move and stretch to fit the data.
    verbose
        Whether `fit` prints each epoch's loss.
    random_state, shuffle
        Accepted for scripts written for anfis-toolbox. Nothing is random, so they have no effect.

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

    def _build_layout(self, n_features: int) -> Layout:
        fuzzy = self._fuzzy_layout(n_features)
        return drivers.layout(fuzzy, n_features, self.forgetting)

    def _learner_layout(self, priors: Sequence[float], constant: bool, n_free: int) -> Layout:
        if self._words:
            raise ValueError(
                "SNARIMAX shows its regressor differenced and centred inputs, which named sets do "
                "not describe. Leave out sets, or give lags to an ANFISRegressor of its own."
            )
        n_lags = len(priors) - constant
        n = n_lags + n_free
        fuzzy = self._fuzzy_layout(n, alone=False)
        baseline = rls.layout(priors, n_free, self.forgetting)
        return drivers.learner_layout(baseline, fuzzy, hedging.layout(n + constant), n_lags, n)

    def _from_learner(self, learner: Struct, names: Names) -> Self:
        copy = self._twin(tuple(name for name in names if name is not None))
        baseline = RLSRegressor(self.forgetting)._from_learner(learner.baseline, names)
        state_of(copy._fields.baseline)[:] = state_of(baseline._fields.baseline)
        fuzzy = copy._fields.fuzzy
        state_of(fuzzy)[:] = state_of(learner.fuzzy)
        fuzzy.draft.stage = building.IDLE  # its table is measured from the old origins
        for columns in (fuzzy.rules.means, fuzzy.rules.fences.T, fuzzy.window.rows[:, TARGET:]):
            columns -= learner.origins
        return copy

    # In batches

    def fit(self, X: Any, y: Any, validation_data: Any = None, verbose: bool | None = None) -> Self:
        """Forget everything, and train for `epochs` on all rows at once. `learn_one` can follow.

        `training_history_` gets the mean squared error after each epoch: under "train", and under
        "val" for `validation_data`, a pair `(X, y)` that is only scored. `verbose` prints them.
        """
        fresh = self._twin()  # takes over only if all goes well
        X, ys = check_inputs(fresh, X), check_numbers("y", check_targets(y))
        table, ys = with_targets("y", fresh._take_table(X, len(ys)), ys)
        fresh._check_named()
        scored = {"train": (table, ys)}
        if validation_data is not None:
            name, (inputs, targets) = "validation_data's y", check_pair(validation_data)
            scored["val"] = with_targets(name, fresh._read(inputs), check_numbers(name, targets))

        def loss(rows: Matrix, truths: Vector) -> float:
            return float(np.mean((fresh._predict_table(rows) - truths) ** 2))

        fresh._train(fresh._place_rules(table, ys), scored, loss, verbose)
        regressor.review(fresh._plan, fresh._state, table, ys)
        self._become(fresh)
        return self

    def _place_rules(self, table: Matrix, ys: Vector) -> Fit:
        """Teach the linear model, and show the rules each row as it has come to read them."""
        regressor.learn_many(self._plan, self._state, ys, table, np.ones(len(ys)), True)
        absence, ranges = self._fields.absence, self._fields.ranges
        self._fields.fuzzy.draft.plausible[:] = ranges.lows[0], ranges.highs[0]
        table = with_flags(table, absence)
        effects = (np.isnan(table) - absence.shares) @ absence.effects
        return Fit(self._plan, self._state, table, ys - effects)

    def predict(self, X: Any) -> Vector:
        """Predict each row, as an array."""
        with self._lock:
            if not self.__sklearn_is_fitted__():
                raise not_fitted()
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
    def rules(self) -> list[reading.Rule]:
        """A copy of the rules in the data's own names and units. Print one to read it."""
        with self._lock:
            if not self.__sklearn_is_fitted__():
                return []
            fuzzy, line = self._fields.fuzzy, self._shrunk_line()
            return reading.read_rules(fuzzy.rules, self._sets(), line, self._rules_share())

    def _rules_share(self) -> float:
        return online.trust(self._fields.fuzzy) * (1 - self._fields.shrinkage.share)

    def _shrunk_line(self, alone: bool = False) -> reading.Rule:
        """What the prediction has besides the rules' share; with `alone`, when no rule applies."""
        (intercept, slopes), fields = self._line(), self._fields
        shrunk = fields.shrinkage.share
        share = 1 - shrunk - (0 if alone else self._rules_share())
        constant = shrunk * fields.baseline.level + (1 - share) * self._presence()
        slopes = {name: share * slope for name, slope in slopes.items()}
        return reading.Rule({}, float(share * intercept + constant), slopes)

    def describe(self, n_rules: int = 6) -> str:
        """At most `n_rules` plain rules that approximate the model on its recent rows.

        Each holds by itself for the rows that it covers. The last line says how much of the
        variance of the model's predictions they explain.
        """
        n_rules = check_count("n_rules", n_rules, 1, summary.MAX_RULES)
        with self._lock:
            twin = self._copy()
        table, names = reading.recent_rows(twin._fields.fuzzy), twin._features.names
        return summary.describe(table, names, lambda X: twin._predict_table(X)[:, None], n_rules)

    def membership_curves(
        self, name: Hashable, points: int = 200
    ) -> tuple[Vector, dict[str, Vector]]:
        """Values of a feature, and the degree of each of its sets at them, by label.

        Both are empty for a feature that no rule tests, such as a constant one.
        """
        points, names = check_count("points", points, 2, 1_000_000), self._features.names
        if name not in names:
            raise ValueError(f"The model has no feature {name!r}. It has {reprlib.repr(names)}.")
        with self._lock:
            sets, common = self._sets().get(name), self.init == "grid" or name in self._words
        return reading.curves(sets, points, common) if sets else (np.empty(0), {})

    def debug_one(self, x: dict[Any, Any]) -> str:
        """A table of the rules that fire for `x`, strongest first, and what each adds."""
        with self._lock:
            twin = self._copy()  # has its own scratch space
        fuzzy, prediction = twin._fields.fuzzy, twin.predict_one(x)
        if online.rules_apply(fuzzy, twin._fields.held):
            scale = twin._rules_share() * fuzzy.rules.scales[0]
            return reading.explain(fuzzy.rules, twin.rules, scale, prediction)
        line = twin._shrunk_line(alone=True)
        return f"No rule applies, so {line}\nPrediction: {prediction:.6g}"

    # For scikit-learn

    def score(self, X: Any, y: Any) -> float:
        """The coefficient of determination, R²."""
        return self.evaluate(X, y, print_results=False)["r2"]

    def __sklearn_is_fitted__(self) -> bool:
        return self._fields.fuzzy.window.count > 0
