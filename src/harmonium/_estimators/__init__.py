"""The scikit-learn estimators. Each validates, builds settings, trains, and sets attributes."""
