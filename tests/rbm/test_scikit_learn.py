import numpy as np
import pandas as pd
import pytest
from samples import clusters, quick
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from harmonium import RBM

X = clusters()
WAIVED = dict.fromkeys(
    (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")),
    "repeating a row changes the minibatches",
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@estimator_checks.parametrize_with_checks(
    [RBM(4, n_iter=3)], expected_failed_checks=lambda _: WAIVED
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_feature_name_checks(check):
    check("RBM", RBM(4, n_iter=3))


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


def test_a_parallel_grid_search_tells_settings_apart():
    search = GridSearchCV(quick(n_iter=60), {"n_components": [1, 8]}, cv=2, n_jobs=2).fit(X)
    poor, good = search.cv_results_["mean_test_score"]
    assert good > poor + 0.5
