from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Self

from streamts.base.checks import check_between
from streamts.base.features import Names
from streamts.base.regressor import Regressor
from streamts.kernels.learners import regressor, rls
from streamts.kernels.runtime.layout import Layout, Struct


class RLSRegressor(Regressor):
    """Linear regression by robust recursive least squares.

    It needs no scaling step and no learning rate. One wild target counts for little, while large
    values that recur count in full, so a prediction is an expected value. Far from the rows that
    it has learned, it follows its line only as far as that has held. Features may be text, or
    absent, and a row without a target is skipped. An update takes O(n²) time for n features.

    Parameters
    ----------
    forgetting
        How much weight the past keeps at each row. The model remembers about
        `1 / (1 - forgetting)` rows; 1 remembers all of them.

    Examples
    --------
    >>> model = RLSRegressor()
    >>> for i in range(500):
    ...     x = {"a": i % 7, "b": 1000 * (i % 5)}
    ...     model.learn_one(x, 3 + 2 * x["a"] - 0.001 * x["b"])
    >>> round(model.predict_one({"a": 10, "b": 2000}), 2)
    21.0
    >>> {name: round(weight, 3) for name, weight in model.weights.items()}
    {'a': 2.0, 'b': -0.001}
    """

    def __init__(self, forgetting: float = 0.9995) -> None:
        self.forgetting = check_between("forgetting", forgetting, 0, 1, above=True)
        self._start()

    def _build_layout(self, n_features: int) -> Layout:
        return regressor.layout("linear_regressor", n_features, self.forgetting)

    def _learner_layout(self, priors: Sequence[float], constant: bool, n_free: int) -> Layout:
        return rls.layout(priors, n_free, self.forgetting)

    def _from_learner(self, learner: Struct, names: Names) -> Self:
        copy = type(self)(self.forgetting)
        inputs = [i for i, name in enumerate(names) if name is not None]
        copy._start(tuple(names[i] for i in inputs))
        copy._fields.baseline.learner.weights[1:] = learner.weights[inputs]
        copy._fields.baseline.moments.counts[1:] = 1
        return copy

    @property
    def weights(self) -> dict[Hashable, float]:
        """The weight of each feature, in the data's own units."""
        return self._line()[1]

    @property
    def intercept(self) -> float:
        """The height of the line where every feature is zero."""
        return self._line()[0]
