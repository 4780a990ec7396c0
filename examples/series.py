"""Forecast daily sales with an interval, and find an unusual day."""

import numpy as np
import pandas as pd

from harmonium import ConditionalRBM, plot

days = pd.date_range("2023-01-02", periods=428)
sales = 50 + np.arange(428) / 10 + 20 * (days.day_of_week > 4)
X = pd.DataFrame({"sales": np.random.default_rng(0).normal(sales, 2)}, index=days)

model = ConditionalRBM(32, random_state=0).fit(X[:400])
error = (model.forecast(X[:400], 28) - X[400:]).abs().mean().item()
print(f"The next four weeks are off by {error:.2f} a day; the noise alone gives 1.6")
plot.series(model, X, 42, random_state=0).savefig("series.png")

X.loc["2024-02-14"] += 20
print("The least likely day is", X.index[model.score_samples(X).argmin()].date())
