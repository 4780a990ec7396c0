import numpy as np
import pandas as pd
import pytest
from samples import clusters, quick
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

X = clusters()


def test_pandas_output_is_named_and_other_methods_still_work():
    frame = pd.DataFrame(X, index=np.arange(200) * 2).add_prefix("c")
    model = quick(2).set_output(transform="pandas").fit(frame)
    features = model.transform(frame)
    assert list(features) == ["rbm0", "rbm1"]
    assert features.index.equals(frame.index)
    np.testing.assert_allclose(model.inverse_transform(features), model.reconstruct(frame))


def test_in_a_pipeline():
    labels = X[:, 0]
    assert make_pipeline(quick(), LogisticRegression()).fit(X, labels).score(X, labels) > 0.9


@pytest.mark.slow
def test_a_parallel_grid_search_tells_settings_apart():
    search = GridSearchCV(quick(n_iter=60), {"n_components": [1, 8]}, cv=2, n_jobs=2).fit(X)
    poor, good = search.cv_results_["mean_test_score"]
    assert good > poor + 0.5
