"""Hide a fifth of a table's cells, fill them in, and compare with the mean and the mode."""

import numpy as np
from sklearn.datasets import load_iris

from harmonium import RBMImputer

iris = load_iris(as_frame=True)
truth = iris.data.assign(species=iris.target_names[iris.target])
gappy = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.2)

imputer = RBMImputer(32, n_iter=400, random_state=0).fit(gappy)
simple = gappy.fillna({**gappy.mean(numeric_only=True), "species": gappy["species"].mode()[0]})
for name, filled in ("RBMImputer", imputer.transform(gappy)), ("Mean and mode", simple):
    errors = (filled[iris.feature_names] - iris.data).abs()[gappy.isna()]
    right = (filled["species"] == truth["species"])[gappy["species"].isna()]
    print(f"{name}: off by {errors.mean(axis=None):.2f} cm, {right.mean():.0%} of species right")

means = [table["petal length (cm)"].mean() for table in imputer.sample(gappy, 5, random_state=0)]
print("Mean petal length in five imputations:", np.round(means, 2))
