"""Classify digits from few labels, then draw digits of a chosen class."""

from harmonium import DBNClassifier, plot
from harmonium.datasets import load_mnist_5k

X, y = load_mnist_5k()
X_test, y_test = X[4000:], y[4000:]

for pretrain, unlabelled in (False, None), (True, X[200:4000]):
    model = DBNClassifier(pretrain=pretrain, random_state=0)
    model.fit(X[:200], y[:200], X_unlabeled=unlabelled)
    print(f"200 labels, pretrain={pretrain}: accuracy {model.score(X_test, y_test):.3f}")

model = DBNClassifier((128, 256), fine_tune="wake_sleep", random_state=0).fit(X[:4000], y[:4000])
print(f"4,000 labels, wake-sleep: accuracy {model.score(X_test, y_test):.3f}")
plot.samples(model, label=3, random_state=0).figure.savefig("threes.png")
