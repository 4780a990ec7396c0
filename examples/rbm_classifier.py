"""Classify small digits with one RBM, under each objective."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from harmonium import RBMClassifier

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

for objective in "generative", "discriminative", "hybrid":
    model = RBMClassifier(128, objective=objective, input_range=(0, 16), random_state=0)
    print(f"{objective}: accuracy {model.fit(X_train, y_train).score(X_test, y_test):.3f}")
