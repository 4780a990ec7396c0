"""Forecast two noisy waves, draw a continuation, and find a glitch."""

import numpy as np

from harmonium import ConditionalRBM, plot

time = np.arange(1200)
X = np.column_stack([np.sin(time / 4), np.sin(time / 9) ** 3])
X += np.random.default_rng(0).normal(0, 0.05, X.shape)

model = ConditionalRBM(32, random_state=0).fit(X[:1000])
error = np.abs(model.forecast(X[:1000], 20) - X[1000:1020]).mean()
print(f"With {model.n_lags_} lags, the next 20 frames are off by {error:.2f}; the noise is 0.05")
plot.series(model, X, random_state=0).savefig("series.png")

X[1100] += 0.5
print("The least likely frame is", 1000 + model.score_samples(X[1000:]).argmin())
