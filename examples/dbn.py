"""Model digits with two layers, and draw new ones."""

from harmonium import DBN, plot
from harmonium.datasets import load_mnist_5k

X, _ = load_mnist_5k()
train, test = X[:4500], X[4500:]

model = DBN((128, 256), random_state=0).fit(train)
print(f"the first layer alone: {model.layers_[0].score(test):.1f} nats a digit")
print(f"the whole network: at least {model.score(test):.1f}")
plot.samples(model, random_state=0).figure.savefig("samples.png")
