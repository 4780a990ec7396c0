import pytest
from sklearn.utils import estimator_checks

from harmonium import (
    DBM,
    DBN,
    RBM,
    BoltzmannMachine,
    DBNClassifier,
    DBNRegressor,
    DeepAutoencoder,
    RBMClassifier,
    RBMImputer,
    RBMTopicModel,
)

BRIEF = RBM(n_iter=3, n_gibbs_steps=1)
BRISK = RBM(
    algorithm="cd",
    n_iter=10,
    n_gibbs_steps=1,
    optimizer="rmsprop",
    learning_rate=0.2,
    batch_size=64,
)
TUNED = {"n_iter": 15, "learning_rate": 0.05}
TRANSFORMERS = [
    RBM(4, n_iter=3),
    BoltzmannMachine(4, n_iter=3, input_range=(-1000, 1000)),  # it refuses measurements
    DBN((4, 3), rbm=BRIEF, n_wake_sleep_iter=2),
    DBM((4, 3), rbm=BRIEF, n_iter=2),
    DeepAutoencoder((4, 2), rbm=BRIEF, n_iter=2),
    RBMImputer(4, n_iter=3),
    RBMTopicModel(4, n_iter=3),
]
PREDICTORS = [
    DBNClassifier((8,), rbm=BRIEF, **TUNED),
    DBNClassifier((32, 32), fine_tune="wake_sleep", rbm=BRISK, n_iter=6, label_emphasis=20),
    DBNRegressor((8,), rbm=BRIEF, **TUNED),
    RBMClassifier(8, **TUNED),
]
WAIVED = dict.fromkeys(
    (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")),
    "repeating a row changes the minibatches",
)


def expected_failures(estimator):
    # The checks' rows have no gaps, so the imputer returns them as they are.
    return {} if isinstance(estimator, RBMImputer) else WAIVED


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:.*not a whole count")
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast:RuntimeWarning:sklearn")
@estimator_checks.parametrize_with_checks(
    TRANSFORMERS + PREDICTORS, expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=lambda x: type(x).__name__)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_feature_name_checks(check, estimator):
    check(type(estimator).__name__, estimator)
