"""Learn a table of numbers, text and booleans with gaps, then ask it about part of a row."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from harmonium import RBM

iris = load_iris()
flowers = pd.DataFrame(iris.data, columns=["sepal", "sepal_width", "petal", "petal_width"])
flowers = flowers.assign(species=iris.target_names[iris.target], large=flowers["sepal"] > 6)
gappy = flowers.mask(np.random.default_rng(0).random(flowers.shape) < 0.1)

model = RBM(16, n_iter=400, random_state=0).fit(gappy)
print(model.visible_)
print(model.sample(3, given={"species": "setosa"}, random_state=0).round(1))
print(model.complete(flowers.iloc[[0, 50, 100]].assign(species=np.nan, petal=np.nan)).round(1))
