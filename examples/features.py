"""Learn features of digits without labels, then classify from them."""

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from harmonium import RBM, plot
from harmonium.datasets import load_mnist_5k

X, y = load_mnist_5k()
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

on_pixels = LogisticRegression(max_iter=1000)
on_features = make_pipeline(RBM(256, n_iter=40, random_state=0), LogisticRegression(max_iter=1000))
for name, model in ("pixels", on_pixels), ("RBM features", on_features):
    print(f"accuracy on {name}: {model.fit(X_train, y_train).score(X_test, y_test):.3f}")
plot.weights(on_features[0]).figure.savefig("weights.png")
