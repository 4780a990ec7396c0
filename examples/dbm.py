"""Hide the lower half of some digits, and let a deep Boltzmann machine complete them."""

import numpy as np

from harmonium import DBM, plot
from harmonium.datasets import load_mnist_5k

X, _ = load_mnist_5k()
model = DBM((128, 256), random_state=0).fit(X[:4500])

digits = X[4500:4512]
halves = np.where(np.arange(784) < 392, digits, np.nan)
completed = model.complete(halves)
for name, guesses in ("The DBM", completed), ("The mean digit", X.mean(axis=0)):
    print(f"{name}: squared error {np.square(guesses - digits)[:, 392:].sum(axis=1).mean():.1f}")
plot.images(np.vstack([halves, completed, digits]), n_columns=12).figure.savefig("completions.png")
