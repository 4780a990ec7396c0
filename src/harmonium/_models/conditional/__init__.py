"""The conditional RBM of time series: earlier frames shift the biases of both layers."""
