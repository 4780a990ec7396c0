"""Classify digits from two stacked convolutional RBMs. It needs `pip install torch`."""

from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from harmonium import ConvolutionalRBM, plot
from harmonium.datasets import load_mnist_5k

X, y = load_mnist_5k()
first, second = ConvolutionalRBM(24, random_state=0), ConvolutionalRBM(100, random_state=0)
model = make_pipeline(first, second, RidgeClassifier(10)).fit(X[:4000], y[:4000])
print(f"accuracy {model.score(X[4000:], y[4000:]):.3f}")
plot.weights(first).figure.savefig("filters.png")
