"""Predict a circuit's impedance and phase, whose scales are far apart, from unscaled columns."""

import numpy as np
from sklearn.datasets import make_friedman2, make_friedman3
from sklearn.metrics import r2_score

from harmonium import DBNRegressor

X, impedance = make_friedman2(1200, random_state=0)
_, phase = make_friedman3(1200, random_state=0)
targets = np.column_stack([impedance, phase])

model = DBNRegressor(random_state=0).fit(X[:1000], targets[:1000])
print("R²:", r2_score(targets[1000:], model.predict(X[1000:]), multioutput="raw_values").round(3))
