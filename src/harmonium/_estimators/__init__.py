"""The scikit-learn estimators: validation, defaults, and the user's units and labels."""
