import gzip
from importlib.resources import files

import numpy as np
from numpy.testing import assert_array_equal

from harmonium.datasets import load_mnist_5k


def test_mnist_5k_has_500_grey_images_of_each_digit():
    X, y = load_mnist_5k()
    assert (X.shape, X.dtype, y.dtype) == ((5000, 784), np.float32, np.int64)
    assert (X.min(), X.max()) == (0, 1)
    assert len(np.unique(X[:100])) > 200
    assert np.bincount(y).tolist() == [500] * 10


def test_any_stretch_of_mnist_5k_holds_every_digit():
    _, y = load_mnist_5k()
    assert all(len(set(stretch)) == 10 for stretch in y.reshape(-1, 100))


def test_each_load_is_the_callers_own_copy():
    load_mnist_5k()[0][:] = 0
    assert load_mnist_5k()[0].any()


def test_mnist_5k_comes_with_its_credit():
    assert "LeCun" in (files("harmonium.datasets") / "mnist_5k.NOTICE.txt").read_text()


def test_mnist_5k_is_cut_by_the_documented_rule(data_folder):
    def read(name, header_size):
        content = gzip.decompress((data_folder / "mnist" / name).read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_size)

    pixels = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    labels = read("train-labels-idx1-ubyte.gz", 8)
    first = np.concatenate([np.flatnonzero(labels == digit)[:500] for digit in range(10)])
    chosen = np.sort(first)[np.random.RandomState(0).permutation(5000)]

    X, y = load_mnist_5k()
    assert_array_equal(np.rint(X * 255), pixels[chosen])
    assert_array_equal(y, labels[chosen])
