import streamts as st


def test_repeats_the_last_season():
    model = st.SeasonalNaive(3)
    seen = []
    for y in range(10):
        model.learn_one(y)
        seen.append(y)
        expected = (seen[-3:] * 3)[:7] if len(seen) >= 3 else [y] * 7
        assert model.forecast(7) == expected


def test_a_missing_step_keeps_the_value_of_the_season_before():
    model = st.SeasonalNaive(2)
    model.learn_many([None, 1, 2, None, 4])
    assert model.forecast(2) == [1, 4]
