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


def test_gaps_are_blank_in_the_originals_and_filled_in_their_reconstructions():
    model = quick(2).fit(X)
    blanks = [
        plot.reconstructions(model, rows, image_shape=(3, 4)).images[0].get_array().mask.sum()
        for rows in (X[:5], clusters()[:5])
    ]
    assert blanks[0] - blanks[1] == np.isnan(X[:5]).sum()
    assert len(plot.codes(model, X).collections[0].get_offsets()) == len(X)


def test_an_imputer_is_drawn_as_its_rbm():
    imputer = RBMImputer(5, n_iter=100, random_state=0).fit(X)
    activity = plot.diagnostics(imputer, X).axes[-1]
    assert sum(len(line.get_xdata()) for line in activity.lines) == 5
    assert plot.samples(imputer, 4).get_title().startswith("Samples")
