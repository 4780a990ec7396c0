import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import clusters, hidden, quick

from harmonium import RBMImputer, plot

X = hidden(clusters())


@pytest.fixture(autouse=True)
def closed_afterwards():
    yield
    plt.close("all")


@pytest.mark.slow
def test_gaps_are_blank_in_the_originals_and_filled_in_their_reconstructions():
    model = quick(2).fit(X)
    one_gap = clusters()[:5]
    one_gap[0, 0] = np.nan
    none, one, all_of_them = (
        plot.reconstructions(model, rows, image_shape=(3, 4)).images[0].get_array().mask.sum()
        for rows in (clusters()[:5], one_gap, X[:5])
    )
    assert all_of_them - none == np.isnan(X[:5]).sum() * (one - none) > 0
    assert len(plot.codes(model, X).collections[0].get_offsets()) == len(X)


@pytest.mark.slow
def test_an_imputer_is_drawn_as_its_rbm():
    imputer = RBMImputer(5, n_iter=100, random_state=0).fit(X)
    activity = plot.diagnostics(imputer, X).axes[-1]
    assert sum(len(line.get_xdata()) for line in activity.lines) == 5
    assert plot.samples(imputer, 4).get_title().startswith("Samples")
