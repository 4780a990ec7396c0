"""The estimators that are built on RBMs: a file for each, and the parts that they share."""
