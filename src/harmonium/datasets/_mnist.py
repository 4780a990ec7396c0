"""A twelfth of the MNIST training set."""

from importlib.resources import files

import numpy as np
from numpy.typing import NDArray


def load_mnist_5k() -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Load 5,000 handwritten digits from MNIST.

    They are the first 500 images of each digit in the training set, taken in that set's order
    and then shuffled by ``numpy.random.RandomState(0).permutation(5000)``.

    Returns
    -------
    X : ndarray of shape (5000, 784), float32
        One 28 x 28 image a row, in grey values from 0 (paper) to 1 (ink).
    y : ndarray of shape (5000,), int64
        The digit in each image.

    Notes
    -----
    MNIST is the work of Yann LeCun, Corinna Cortes and Christopher Burges, and is commonly
    distributed under CC BY-SA 3.0. See ``mnist_5k.NOTICE.txt`` beside this module.
    """
    resource = files("harmonium.datasets") / "mnist_5k.npz"
    with resource.open("rb") as file, np.load(file) as archive:
        return archive["pixels"].astype(np.float32) / 255, archive["labels"].astype(np.int64)
