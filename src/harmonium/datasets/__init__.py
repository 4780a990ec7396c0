"""Real data that ships with the package, for trying things out without a network."""

from harmonium.datasets._mnist import load_mnist_5k

__all__ = ["load_mnist_5k"]
