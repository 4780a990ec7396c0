"""Map digits to two numbers each, beside PCA."""

import numpy as np
from sklearn.decomposition import PCA

from harmonium import DeepAutoencoder, plot
from harmonium.datasets import load_mnist_5k

X, y = load_mnist_5k()
train, test = X[:4000], X[4000:]

model = DeepAutoencoder((256, 64, 2), random_state=0)
for name, coder in ("PCA", PCA(2)), ("autoencoder", model):
    rebuilt = coder.fit(train).inverse_transform(coder.transform(test))
    print(f"{name}: squared error {np.square(rebuilt - test).sum(axis=1).mean():.1f} a digit")
plot.codes(model, X, y).figure.savefig("codes.png")
