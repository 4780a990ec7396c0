"""One bad value in a series spoils neither the model nor its answers about other frames."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import harmonium
from harmonium import ConditionalRBM

pytestmark = pytest.mark.filterwarnings("error")

TIME, NOISE = np.arange(320), np.random.default_rng(0).normal(size=320)
WAVE = np.sin(TIME / 4) + 0.03 * NOISE
RISING = 100 + 5 * TIME + 10 * WAVE


def fitted(X, lengths=None, **more):
    with pytest.MonkeyPatch.context() as patch:  # the check of so short a run is beside the point
        patch.setattr("harmonium._tuning.conditional._check", lambda *_: ())
        return ConditionalRBM(4, n_lags=8, n_iter=10, random_state=0).fit(X, lengths, **more)


def spoilt(series, rows, value=-999):
    series = series[:300].copy()
    series[rows] = value
    return series


@pytest.fixture(scope="module")
def model():
    return fitted(WAVE[:300])


@pytest.mark.parametrize(
    ("series", "rows", "value", "tolerance"),
    [
        (WAVE, 0, 1e300, 0.1),
        (WAVE, 299, -999, 0.1),
        (WAVE, slice(100, 104), 9999, 0.1),
        (WAVE, slice(5, None, 20), -99, 0.1),
        (RISING, 250, 200, 2),  # within the column's range
        (RISING, 150, -1, 2),
    ],
)
def test_fit_is_not_spoilt(series, rows, value, tolerance):
    with pytest.warns(UserWarning, match="far from the rest of its series.* by interpolation"):
        model = fitted(spoilt(series, rows, value))
    expected = fitted(series[:300]).forecast(series[:300], 10)
    assert_allclose(model.forecast(series[:300], 10), expected, atol=tolerance)


@pytest.mark.parametrize("first", [0, 290])
@pytest.mark.parametrize("rows", [-1, -2, slice(-2, None)])
def test_forecasts_and_draws_pass_over_a_wild_frame(model, first, rows):
    given = spoilt(WAVE, rows)[first:]
    with pytest.warns(UserWarning, match="X has -999 in row .* replaced by their predictions"):
        forecast, drawn = model.forecast(given, 5), model.sample(5, start=given, random_state=0)
    assert_allclose(forecast[:, 0], WAVE[300:305], atol=0.15)
    assert_allclose(drawn, model.sample(5, start=WAVE[:300], random_state=0), atol=0.15)


def test_only_the_wild_frame_scores_low(model):
    with pytest.warns(UserWarning, match="row 100"):
        scores, features = (
            model.score_samples(spoilt(WAVE, 100)),
            model.transform(spoilt(WAVE, 100)),
        )
    assert scores[100] < -1e6
    assert_allclose(np.delete(scores - model.score_samples(WAVE[:300]), 100), 0, atol=1.5)
    assert_allclose(features, model.transform(WAVE[:300]), atol=0.2)


def test_a_wild_validation_frame_leaves_the_history_readable():
    with pytest.warns(UserWarning, match="X_val has -999"):
        history = fitted(WAVE[:300], X_val=spoilt(WAVE, 100)).history_
    assert history["val_loss"][-1] == pytest.approx(history["loss"][-1], rel=0.05)


@pytest.mark.parametrize(
    "series",
    [
        TIME / 7,
        1.03**TIME,
        np.sin(TIME / 30),
        TIME % 106 + 0.1 * NOISE,  # it falls just before the end
        np.exp(1.5 * NOISE) * (TIME % 7 == 0),
        np.sign(NOISE.round()),
    ],
)
def test_sound_series_lose_no_cell(series):
    assert np.isfinite(fitted(series).forecast(series)).all()  # a warning would be an error


def test_a_new_level_is_followed():
    model = fitted(RISING[:70])
    with pytest.warns(UserWarning, match="change of level"):
        assert model.forecast(RISING[:319])[0, 0] == pytest.approx(RISING[319], rel=0.01)
    with pytest.warns(UserWarning, match="change of level"):
        moved = model.forecast(np.append(RISING[:90], RISING[90:100] + 9000))
    assert moved[0, 0] == pytest.approx(RISING[100] + 9000, rel=0.05)


def test_interpolation_keeps_to_a_series_and_to_the_values_of_a_column():
    table = pd.DataFrame({"kind": ["a", "b"] * 60, "count": np.r_[TIME[:60], TIME[:60] % 7]})
    table.loc[[59, 70], "count"] = 58, 3
    expected = fitted(table, [60, 60]).components_
    table.loc[[59, 70], "count"] = -999
    with pytest.warns(UserWarning, match="2 in column 'count'"):
        assert_array_equal(fitted(table, [60, 60]).components_, expected)
    assert table["count"][59] == -999


def test_a_saved_model_knows_what_is_wild(tmp_path):
    fitted(RISING[:300]).save(tmp_path / "model")
    with pytest.warns(UserWarning, match="X has 200 in row 299"):
        forecast = harmonium.load(tmp_path / "model").forecast(spoilt(RISING, 299, 200))
    assert forecast[0, 0] == pytest.approx(RISING[300], abs=3)


@pytest.mark.parametrize("method", ["forecast", "sample"])
def test_a_future_too_long_to_hold_is_refused(model, method):
    with pytest.raises(MemoryError, match="10,000,000,000,000 rows"):
        getattr(model, method)(*[WAVE] * (method == "forecast"), 10**13)
