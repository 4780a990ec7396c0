"""The convolutional RBM."""
