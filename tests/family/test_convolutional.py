"""The convolutional RBM, against the same tiny model written out as a matrix, and enumerated."""

import warnings
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Z_LIMIT, all_states, follows
from samples import bars
from scipy import ndimage
from scipy.special import expit, softmax
from sklearn.datasets import load_sample_images
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from harmonium import ConvolutionalRBM, plot
from harmonium._backends.device import Device
from harmonium._machine import Parameters
from harmonium._models.convolutional.fitted import FittedConvolutional

pytest.importorskip("torch")

# Images of 2 x 4 and filters of 2 x 2 give maps of 1 x 3: a pool of two units, and one of one.
RNG = np.random.default_rng(0)
PARAMETERS = RNG.normal(size=(2, 2, 2, 1)), RNG.normal(size=(2, 4, 1)), RNG.normal(size=2)
V, H = all_states(8), np.array([h for h in all_states(6) if (h[:2] + h[2:4]).max() < 2])
BRIEF = {"n_iter": 15, "random_state": 0}


def energies(visible, filters, visible_bias, hidden_bias):
    """Of each image with each of `H`, whose units are in the order of place, then filter."""
    weights = np.zeros((2, 4, 3, 2))
    for place, own in product(range(3), range(2)):
        weights[:, place : place + 2, place, own] = filters[own, ..., 0]
    field = visible @ weights.reshape(8, 6) + np.tile(hidden_bias, 3)
    return -(field @ H.T + (visible @ visible_bias.ravel())[:, None]), weights.reshape(8, 6)


@pytest.fixture
def tiny():
    with Device(n_threads=1).workers() as workers:
        yield FittedConvolutional(Parameters(*PARAMETERS), 2, None).on(workers)


def test_pools_and_reconstructions_are_the_exact_means(tiny):
    energy, weights = energies(V, *PARAMETERS)
    means = softmax(-energy, axis=1) @ H
    pools = np.hstack([means[:, :2] + means[:, 2:4], means[:, 4:]])
    assert_allclose(tiny.pooled(V.reshape(-1, 2, 4, 1)).reshape(-1, 4), pools, atol=1e-5)
    rebuilt = expit(means @ weights.T + PARAMETERS[1].ravel())
    assert_allclose(tiny.reconstruct(V.reshape(-1, 2, 4, 1)).reshape(-1, 8), rebuilt, atol=1e-5)


def test_gibbs_steps_keep_the_exact_distribution(tiny):
    chances = softmax(-energies(V, *PARAMETERS)[0]).sum(axis=1)
    starts = RNG.choice(V, 20_000, p=chances).reshape(-1, 2, 4, 1)
    assert follows(tiny.gibbs(starts, 3, 0).reshape(-1, 8), chances)


def test_the_contrast_is_that_of_the_free_energy(tiny):
    image, n_copies = V[[77]], 40_000
    energy, weights = energies(image, *PARAMETERS)
    negative, chances = expit(H @ weights.T + PARAMETERS[1].ravel()), softmax(-energy[0])

    def contrast(*parameters):
        data, model = (
            np.log(np.exp(-energies(x, *parameters)[0]).sum(1)) for x in (image, negative)
        )
        return data[0] - chances @ model

    images = np.tile(image, (n_copies, 1)).reshape(-1, 2, 4, 1)
    found = tiny.contrast(images, np.full(n_copies, 1 / n_copies), 0)
    for which, values in enumerate(PARAMETERS):
        for at in np.ndindex(values.shape):
            moved = [x.copy() for x in PARAMETERS]
            moved[which][at] += 1e-6
            exact = (contrast(*moved) - contrast(*PARAMETERS)) / 1e-6
            assert abs(found[which][at] - exact) < Z_LIMIT / np.sqrt(n_copies)  # it spans 2


@pytest.mark.slow
def test_two_stack_in_a_pipeline_and_the_second_finds_its_shape():
    (X, y), test = bars(), bars(seed=1)
    layers = ConvolutionalRBM(9, **BRIEF), ConvolutionalRBM(12, **BRIEF)
    pipeline = make_pipeline(*layers, LogisticRegression()).fit(X.reshape(-1, 144), y)
    assert layers[1].image_shape_ == layers[0].pooled_shape_ == (4, 4, 9)  # 144 is a square too
    assert pipeline.score(*test) > 0.95
    assert layers[0].reconstruction_error(X) < 0.2 * X.var(axis=0).sum()
    assert 0.05 / 2 < layers[0].transform(X).mean() < 0.05 * 2
    assert plot.weights(layers[1]).images[0].get_array().ndim == 2


def test_colour_photographs_are_whitened_and_come_back_in_their_own_units():
    X = 128 + 400 * ndimage.gaussian_filter(RNG.normal(size=(80, 10, 14, 3)), (0, 1.5, 1.5, 0.7))
    X = X.clip(0, 255).astype(np.uint8)
    model = ConvolutionalRBM(12, sparsity_target=0.2, n_iter=40, random_state=0).fit(X)
    assert (model.visible_, model.filters_.shape) == ("gaussian", (12, 4, 4, 3))
    assert model.reconstruct(X).shape == model.gibbs(X).shape == X.shape
    assert model.reconstruction_error(X) < 0.5 * X.var(axis=0).sum()  # untrained: 0.7
    whitening, images = model._fitted.whitening, RNG.normal(size=(2, 10, 14, 3))
    assert_allclose(whitening.undo(whitening.apply(images), images), images, atol=1e-4)
    for ax in plot.weights(model), plot.reconstructions(model, X[:4]):
        assert ax.images[0].get_array().shape[2] == 3


def test_shaded_things_on_black_are_photographs_whose_faint_parts_count():
    X = np.zeros((60, 12, 32))
    texture = RNG.uniform(-1, 1, (2, 60, 12, 10))
    X[..., :10], X[..., 22:] = 0.5 + 0.5 * texture[0], 0.5 + 0.15 * texture[1]
    model = ConvolutionalRBM(6, **BRIEF).fit(X)
    assert model.visible_ == "gaussian"
    assert ConvolutionalRBM(6, **BRIEF).fit(bars()[0]).visible_ == "bernoulli"
    spreads = model.transform(X).reshape(60, *model.pooled_shape_).std(axis=0).mean(axis=(0, 2))
    assert spreads[-2:].mean() > 0.5 * spreads[:2].mean()


@pytest.mark.slow
def test_the_filters_of_photographs_do_not_crowd_into_their_corners():
    X = extract_patches_2d(
        load_sample_images().images[0][..., 1], (20, 20), max_patches=400, random_state=0
    )
    filters = ConvolutionalRBM(12, filter_size=7, n_iter=20, random_state=0).fit(X).filters_
    power = np.square(filters).mean(axis=(0, 3))
    assert power[2:5, 2:5].mean() > power[::6, ::6].mean()


@pytest.mark.parametrize("shape", [(24, 32, 3), (12, 48, 1), (24, 24, 3), (16, 36, 1), (20, 20, 1)])
def test_flat_photographs_show_their_shape_and_keep_their_colour(shape):
    photographs = (x[..., : shape[2]] for x in load_sample_images().images)
    X = np.vstack(
        [extract_patches_2d(x, shape[:2], max_patches=60, random_state=0) for x in photographs]
    )
    X = X.reshape(len(X), -1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = ConvolutionalRBM(2, n_iter=1, random_state=0).fit(X)
    assert (model.image_shape_, model.visible_) == (shape, "gaussian")
    assert model.reconstruction_error(X) < 0.3 * X.var(axis=0).sum()


def test_shards_keep_threads_from_changing_the_model(monkeypatch):
    monkeypatch.setattr("harmonium._backends.torch.workers._SHARD_CELLS", 1000)
    models = (ConvolutionalRBM(4, n_iter=2, n_threads=n, random_state=0) for n in (1, 2))
    assert_array_equal(*(model.fit(bars()[0]).filters_ for model in models))


def test_doubtful_images_are_explained():
    X, model = bars()[0], ConvolutionalRBM(4, n_iter=1, random_state=0)
    for rows, advice in [
        (RNG.random((200, 120)), "do not seem to be images"),
        (np.stack([X] * 3, axis=1), "moveaxis"),
        (np.where(X, np.nan, X), "whole images"),
    ]:
        with pytest.raises(ValueError, match=advice):
            model.fit(rows)
    with pytest.warns(
        ConvergenceWarning, match="no better than the mean image.*1e-06 is probably too low"
    ):
        model.set_params(learning_rate=1e-6).fit(X)
    with pytest.raises(ValueError, match="Resize or transpose"):
        model.transform(X.reshape(-1, 6, 24))
    with pytest.raises(ValueError, match="more than the images' side"):
        model.set_params(filter_size=13).fit(X)


def test_a_missing_pytorch_is_explained(monkeypatch):
    monkeypatch.setattr("harmonium._backends.device.find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"harmonium\[torch\]"):
        ConvolutionalRBM().fit(bars()[0])


def test_a_model_past_the_limits_is_refused_at_once(monkeypatch):
    images = bars(4)[0]
    with pytest.raises(ValueError, match="2,500,000,000 weights"):
        ConvolutionalRBM(10**8, filter_size=5).fit(images)
    monkeypatch.setattr("harmonium._common.limits._machine_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match="14,400,000 hidden units an image"):
        ConvolutionalRBM(10**5, filter_size=1).fit(images)
    monkeypatch.setattr("harmonium._common.limits.MOST_COLUMNS", 100)
    with pytest.raises(ValueError, match="144 columns"):
        ConvolutionalRBM().fit(images)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_pool_larger_than_the_image_costs_no_more_than_one_that_covers_it():
    images = bars(4)[0]
    assert ConvolutionalRBM(3, pool_size=10**6, n_iter=1).fit_transform(images).shape == (4, 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_large_images_are_reconstructed_without_writing_out_their_patches(monkeypatch):
    images = bars(4)[0]
    model = ConvolutionalRBM(3, n_iter=1, random_state=0).fit(images)
    expected = model.reconstruct(images)
    monkeypatch.setattr("harmonium._models.convolutional.machine._MOST_PATCH_CELLS", 100)
    monkeypatch.delattr("torch.nn.functional.fold")
    np.testing.assert_allclose(model.reconstruct(images), expected, atol=1e-5)
