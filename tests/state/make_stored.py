"""Write the stored files for this release: `python -m tests.state.make_stored`.

Run it once, just before a release. Every later release has to open those files.
"""

import json
from pathlib import Path

import streamts as st
from tests.series import load
from tests.state import trained

STORED = Path(__file__).parent / "stored"
XS = [{"temp": 1.0}, {"temp": 2.0}]


def examples():
    """A trained model of each kind, by name."""
    anfis = st.ANFISRegressor(max_rules=4, window=32)
    forecasters = {
        "SNARIMAX": st.SNARIMAX(2, 1, 1, m=4, sq=1),
        "HoltWinters": st.HoltWinters(0.3, 0.1, 0.2, seasonality=4),
        "SeasonalNaive": st.SeasonalNaive(4),
        "AutoForecaster": st.AutoForecaster(m=4, horizon=2, bounds=(0, None)),
        "Conformal": st.Conformal(st.SNARIMAX(1, 1, 0), 2, levels=(80, 90)),
        "Ensemble": st.Ensemble([st.SeasonalNaive(4), st.SNARIMAX(1, 1, 0)], 2),
        "SNARIMAX-ANFIS": st.SNARIMAX(1, 1, 0, regressor=anfis),
    }
    regressors = {"RLSRegressor": st.RLSRegressor(), "ANFISRegressor": anfis}
    detectors = {"IncidentDetector": st.IncidentDetector(st.SeasonalNaive(4))}
    classifier = st.ANFISClassifier(max_rules=4, window=32, sets={"temp": {"low": 0, "high": 4}})
    panel = st.Panel(st.SNARIMAX(1, 1, 0), "D", 2, features=["temp"], tz="Europe/Paris")
    sums = st.Panel(st.Conformal(st.SeasonalNaive(), 1), 1, 1, aggregate="sum", alerts=True)
    for t, y in enumerate(load(60).tolist()):
        sums.process({"unique_id": "A", "ds": t // 2, "y": y})
        x = {"temp": float(t % 5)}
        for model in [*forecasters.values(), *regressors.values(), *detectors.values()]:
            model.learn_one(x=x, y=y)
        classifier.learn_one(x, y > 100)
        event = {"unique_id": ["A", 7][t % 2], "ds": f"2025-03-{t // 2 + 1:02}T00:00", "y": y}
        panel.process(event | x, XS)
    others = {"Panel": panel, "Panel-sums": sums, "ANFISClassifier": classifier}
    return forecasters | regressors | detectors | others


def outputs(model):
    """What a model says now, as a list of numbers."""
    if isinstance(model, st.Panel) and model.aggregate:
        (result,) = model.clone(include_attributes=True).advance(30)  # closes the open step
        return [*result["forecast"], *result["lo_90"], *result["hi_90"]]
    if isinstance(model, st.Panel):
        repeated = {"ds": "2025-03-30T00:00", "y": None}  # learned already, so it changes nothing
        results = [model.process(repeated | {"unique_id": key}, XS) for key in model]
        return [y for r in results for y in [float(r["status"] == "duplicate"), *r["forecast"]]]
    if isinstance(model, st.IncidentDetector):
        return [model.expected, model.score, model.score_one(150.0)]
    if isinstance(model, st.ANFISClassifier):
        return [share for x in XS for share in model.predict_proba_one(x).values()]
    if isinstance(model, st.Conformal):
        return [value for step in model.forecast_interval(2, XS) for value in step.values()]
    return model.forecast(2, XS) if hasattr(model, "forecast") else [*map(model.predict_one, XS)]


def main():
    folder = STORED / st.__version__
    folder.mkdir(parents=True, exist_ok=True)
    models = examples()
    for name, model in models.items():
        st.save(model, folder / f"{name}.state")
    expected = {name: outputs(model) for name, model in models.items()}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    scores = trained.write(folder / "trained")
    (folder / "trained" / "scores.json").write_text(json.dumps(scores, indent=1) + "\n")


if __name__ == "__main__":
    main()
