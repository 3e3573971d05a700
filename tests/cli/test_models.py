import pytest

import streamts as st
from streamts.cli.messages import CommandError
from streamts.cli.models import build_model, describe


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (None, "AutoForecaster(m=(24, 168), horizon=6)"),
        ("auto(bounds=(0, None), m=12)", "AutoForecaster(m=12, horizon=6, bounds=(0.0, None))"),
        ("naive", "SeasonalNaive()"),
        ("Seasonal-Naive", "SeasonalNaive(m=24)"),
        ("SNARIMAX(2, 1, 1, sp=1)", "SNARIMAX(p=2, d=1, q=1, m=24, sp=1)"),
        ("holt_winters(0.5, seasonality=0)", "HoltWinters(alpha=0.5)"),
        (
            "ensemble([naive, seasonalnaive(7)])",
            "Ensemble(models=[SeasonalNaive(), SeasonalNaive(m=7)], horizon=6)",
        ),
    ],
)
def test_flags_fill_what_the_spec_leaves_out(spec, expected):
    assert describe(build_model(spec, [168, 24], 6, [])) == expected


def test_levels_wrap_the_model():
    model = build_model("naive", None, 3, [95, 80])
    assert isinstance(model, st.Conformal) and model.levels == (80, 95)


@pytest.mark.parametrize(
    "spec",
    [
        "prophet",
        "",
        "rls",
        "snarimax(",
        "snarimax(1 + 1)",
        "snarimax(p=-1)",
        "auto(z=1)",
        "st.auto",
    ],
)
def test_a_bad_spec_is_refused(spec):
    with pytest.raises(CommandError, match="--model"):
        build_model(spec, None, 1, [])


def test_a_spec_is_never_run(tmp_path):
    with pytest.raises(CommandError):
        build_model(f"snarimax(open({str(tmp_path / 'made')!r}, 'w'))", None, 1, [])
    assert not list(tmp_path.iterdir())
