"""Predict a noisy sine wave from its last five values with ANFIS: in epochs, then online.

Run `python examples/anfis_sine.py`. It needs the `plot` extra, and writes three pictures to the
current folder.
"""

import streamts as st

series = st.datasets.Sinusoid(noise=0.1, seed=0).to_numpy()

# Each row holds five values, and its target is the next. The oldest 70% of the rows train the
# model, the next 15% show whether it overfits, and the newest 15% test it.
rows = st.stream.lagged_arrays(series, lags=5)
train, validation, (X_test, y_test) = st.stream.temporal_split(rows)

# Two sets on each of five inputs make 32 rules.
model = st.ANFISRegressor(
    n_mfs=2,
    mf_type="gaussian",
    init="grid",
    optimizer="hybrid_adam",
    learning_rate=0.01,
    epochs=10,
    batch_size=128,
)
model.fit(*train, validation_data=validation, verbose=True)
model.evaluate(X_test, y_test)
print(f"The first of {len(model.rules)} rules: {model.rules[0]}")

st.plot.predictions(y_test, model.predict(X_test)).savefig("predictions.png")
st.plot.memberships(model).savefig("memberships.png")
st.plot.training_history(model).savefig("training_history.png")

# A stream needs no split: score each event, then learn from it.
online, misses = st.ANFISRegressor(), []
for x, y in st.stream.lagged(series, lags=5):
    misses.append(abs(online.predict_one(x) - y))
    online.learn_one(x, y)
print(
    f"One pass, mean error over the same test rows: {sum(misses[-len(y_test) :]) / len(y_test):.3f}"
)
