"""Series as people have them: with dates, gaps, seasons and trends."""

import warnings

import matplotlib.dates
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import signal
from sklearn.exceptions import ConvergenceWarning

import harmonium
from harmonium import ConditionalRBM
from harmonium._baselines.autoregression import Autoregression, Form, Mean
from harmonium._data.timeline import Calendar, arrange
from harmonium._training.windows import Windows
from harmonium._units.layout import Layout

pytestmark = pytest.mark.filterwarnings("error")

NOISE = np.random.default_rng(0).normal(size=1200)
DAYS = pd.date_range("2021-01-04", periods=224, name="day")
TRUTH = pd.DataFrame({"sales": np.where(DAYS.day_of_week < 5, 50.0, 20.0)}, DAYS)
SALES = TRUTH[:210] + NOISE[:210, None]


def fitted(X, **params):
    return ConditionalRBM(4, n_iter=10, random_state=0, **params).fit(X)


def arranged(times, **columns):
    table = pd.DataFrame({"when": times, "y": np.arange(len(times)) / 2, **columns})
    return arrange(table, None, Calendar())


@pytest.fixture(scope="module")
def model():
    return fitted(SALES)


@pytest.mark.parametrize(
    "step",
    ["15s", "30min", "h", "D", "B", "W-WED", "28D", "MS", "ME", "QS", "QE", "YS", "YE"],
)
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_the_step_and_the_gaps_are_found(step, zone):
    times = pd.date_range("2021-03-27", periods=43, freq=step, tz=zone)
    kept = np.random.default_rng(0).permutation(np.delete(np.arange(40), [7, 20, 21]))
    timeline = arranged(times[kept])
    assert_array_equal(timeline.places, kept)
    assert timeline.frames.y.isna().sum() == 3
    assert timeline.index_after(3).tolist() == times[40:].tolist()


@pytest.mark.parametrize(
    "spelling",
    ["%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y %H:%M", "%d-%b-%y", "%B %d, %Y"],
)
def test_any_spelling_of_dates_gives_the_same(spelling):
    timeline = arranged(DAYS[:40].strftime(spelling)[::-1])
    assert timeline.times.tolist() == DAYS[:40].tolist()


@pytest.mark.parametrize("spelling", ["%Y-%m", "%b %Y", "%b-%y", "%d/%m/%Y", "%m/%d/%Y"])
def test_months_are_read_the_one_way_that_is_even(spelling):
    months = pd.date_range("1967-01", periods=37, freq="MS")
    assert arranged(months[:36].strftime(spelling)).index_after(1)[0] == months[36]


def test_periods_offsets_and_a_clock_that_is_a_little_off():
    quarters = pd.period_range("2020Q1", periods=9, freq="Q")
    assert arranged(quarters[:8].astype(str)).index_after(1)[0] == quarters[8]
    hours = pd.date_range("2021-10-30", periods=60, freq="h", tz="Europe/Paris")
    for times in hours.astype(str), hours + pd.to_timedelta(20 * NOISE[:60], "s"):
        assert_array_equal(arranged(times).places, range(60))


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (DAYS[[0, 1, 2, 2, 3, 4]], "2021-01-06.* more than once"),
        ([f"0{n}/01/2021" for n in range(1, 9)], "'02/01/2021'.* its day or its month first"),
        (["2021-01-01", "2021-01-02", None], "Row 2 has no time"),
        (["2021-02-27", "2021-02-28", "2021-02-30"], "'2021-02-30', which is no date"),
        (DAYS[0] + pd.to_timedelta(np.exp(NOISE[:50]).cumsum(), "h"), "evenly spaced"),
        ([*DAYS[:20], pd.Timestamp("2201-01-24")], "followed by 2201"),
    ],
)
def test_unclear_times_are_refused(times, cause):
    with pytest.raises(ValueError, match=cause):
        arranged(times)


def test_the_order_of_rows_does_not_matter(model, tmp_path):
    shuffled = SALES.sample(frac=1, random_state=0)
    as_text = shuffled.reset_index().astype({"day": str})
    fitted(as_text).save(tmp_path / "model")
    forecast = harmonium.load(tmp_path / "model").forecast(as_text, 14)
    assert forecast.index.tolist() == DAYS[210:].tolist()
    assert_array_equal(forecast, model.forecast(SALES, 14))
    assert_allclose(forecast, TRUTH[210:], atol=2.5)
    assert_array_equal(model.transform(shuffled)[shuffled.index.argsort()], model.transform(SALES))


def test_absent_days_and_empty_cells_keep_the_week_in_step(model):
    gappy = SALES.drop(DAYS[1:205][NOISE[301:505] > 0.8])
    gappy.iloc[-2:] = np.nan
    with pytest.warns(UserWarning, match=f"1 day, {210 - len(gappy)} of 210 times are absent"):
        learnt = fitted(gappy)
    for own in model, learnt:
        assert_allclose(own.forecast(gappy, 14), TRUTH[210:], atol=4)
        assert np.isfinite(own.score_samples(gappy)).sum() == len(gappy)


def test_a_model_refuses_another_step(model):
    with pytest.raises(ValueError, match="The model's step is 1 day"):
        model.forecast(SALES[::7])


def test_several_series_may_be_stacked_or_take_turns():
    panel = pd.concat({"north": SALES, "south": SALES[:-3] + 30}, names=["shop"])
    forecast = fitted(panel).forecast(panel, 3)
    assert forecast.loc["south"].index.tolist() == DAYS[207:210].tolist()
    assert_allclose(forecast.sales, [50, 50, 50, 80, 50, 50], atol=3)
    in_turn = panel.reset_index().sort_values(["day", "shop"])
    assert_frame_equal(fitted(in_turn).forecast(in_turn, 3), forecast)


def test_a_long_season_takes_few_lags():
    truth = np.tile(NOISE[:150], 7)
    series = truth[:900] + 0.1 * NOISE[300:]
    model = fitted(series)
    assert 150 in model.lags_
    assert len(model.lags_) < 40
    assert np.abs(model.forecast(series, 30)[:, 0] - truth[900:930]).mean() < 0.1


def test_quantiles_widen_like_those_of_a_random_walk():
    walk = NOISE.cumsum()
    model = ConditionalRBM(4, n_iter=20, random_state=0).fit(walk)
    low, high = model.forecast_quantiles(walk, 16, random_state=0)[..., 0]
    # The width from 256 draws has a standard error of 6%.
    assert_allclose((high - low)[[0, 15]], 2 * 1.2816 * np.array([1, 4]), rtol=0.25)
    assert ((low < walk[-1]) & (walk[-1] < high)).all()
    assert_allclose(model.forecast(walk + 9, 16), model.forecast(walk, 16) + 9, atol=1e-3)
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.forecast_quantiles(walk, 1, [10, 90])


@pytest.mark.parametrize(("start", "slope"), [(61, -1), (0.5, 1)])
def test_a_trend_passes_the_values_seen(start, slope):
    line = start + slope * np.arange(60) + 0.05 * NOISE[:60]
    assert fitted(line).forecast(line, 150)[-1, 0] == pytest.approx(start + 209 * slope, rel=0.05)


def test_a_bound_that_acts_is_named():
    rain = pd.DataFrame({"rain": (NOISE[:200] + np.sin(np.arange(200))).clip(0)})
    with warnings.catch_warnings(action="ignore"):
        model = fitted(rain)
    with pytest.warns(UserWarning, match="column 'rain' were held at a bound"):
        (low,) = model.forecast_quantiles(rain, 7, [0.05], random_state=0)
    assert low.rain.min() == pytest.approx(0, abs=1e-9)


def test_too_few_lags_lose_to_the_last_season():
    with pytest.warns(ConvergenceWarning, match="repeating the last frame or season"):
        fitted(np.tile(NOISE[:30].cumsum(), 10), n_lags=1)


def test_the_picture_has_the_band_at_its_dates(model):
    (ax,) = harmonium.plot.series(model, SALES, 7, random_state=0).axes
    days, values = ax.collections[0].get_paths()[0].vertices.T
    assert_array_equal(np.unique(days), matplotlib.dates.date2num(DAYS[210:217]))
    assert 15 < values.min() < 20 < 50 < values.max() < 55
    matplotlib.pyplot.close()


def test_each_column_has_its_own_kind_of_forecast():
    """A week, a random walk and white noise, which no one seasonal form suits."""
    week, walk, white = TRUTH.sales, NOISE[300:524].cumsum(), NOISE[600:824]
    table = pd.DataFrame({"week": week + NOISE[:224], "walk": walk, "white": white})
    model, past = fitted(table[:210]), table[:210].copy()
    before = model.forecast(past, 7)
    past.iloc[-1, 1:] += 2
    moves = (model.forecast(past, 7) - before).iloc[-1]
    assert_allclose(before.week, week[210:217], atol=2)
    assert moves.walk > 1.2
    assert abs(moves.white) < 0.3


def test_two_years_of_months_show_their_season_and_a_few_frames_their_level():
    truth = pd.Series(np.tile(NOISE[:12], 3), pd.date_range("2020", periods=36, freq="MS"))
    past = truth[:24] + 0.05 * NOISE[100:124]
    assert_allclose(fitted(past).forecast(past, 12)[0], truth[24:], atol=0.3)
    rising = np.array([1.5, 2.1, 2.9, 4.2, 4.8, 6.1, 7.2])
    with warnings.catch_warnings(action="ignore"):  # so few frames prove nothing
        assert_allclose(fitted(rising).forecast(rising, 3), 7.2, atol=0.5)


def test_intervals_are_as_wide_as_the_latest_errors():
    """The steps' scale grows from 0 to 1, so over the whole walk it is 0.58."""
    walk = (NOISE[:600] * np.linspace(0, 1, 600)).cumsum()
    low, high = fitted(walk).forecast_quantiles(walk, 1, random_state=0).ravel()
    assert 0.75 < (high - low) / (2 * 1.2816) < 1.2


def deviation(model, past):
    """The deviation of the normal noise that would give the next frame its 80% interval."""
    return np.ptp(model.forecast_quantiles(past, 1, random_state=0)) / (2 * 1.2816)


def test_errors_grow_with_the_level_only_where_they_have(tmp_path):
    """Day is ten times night. The width from 256 draws has a standard error of 6%."""
    levels = np.tile([10.0, 30, 60, 100, 60, 30, 10], 40)
    for noise, widths in (levels / 10, [10, 6]), (3, [3, 3]):
        series = levels + noise * NOISE[:280]
        fitted(series).save(tmp_path / f"{widths[0]}")
        model = harmonium.load(tmp_path / f"{widths[0]}")
        found = [deviation(model, series[:at]) for at in (276, 277, 279)]
        # A mean of six weeks adds a fifth to the variance.
        assert_allclose(found[:2], np.multiply(widths, 1.2**0.5), rtol=0.3)
        assert (found[0] > 2 * found[2]) == (widths[0] == 10)


def test_intervals_follow_a_storm_that_came_after_training(model):
    stormy = SALES.copy()
    stormy[-30:] += 4 * NOISE[400:430, None]
    assert 0.75 < deviation(model, SALES) < 1.35
    assert deviation(model, stormy) > 2


def test_a_mean_forecast_has_no_noise_of_its_own():
    """The RBM sees no past here, so the draws must average to the autoregression's line."""
    walk = NOISE[:100].cumsum()
    model, other = fitted(walk), ConditionalRBM(4, n_iter=3, random_state=1).fit(walk)
    assert model.past_noise_ == np.inf
    assert_allclose(other.forecast(walk, 50), model.forecast(walk, 50), atol=1e-3)


def test_a_form_multiplies_out_to_its_equations():
    """A line plus a season must come out exactly, however many seasons a frame can see."""
    series = (np.tile(NOISE[:7], 12) + np.arange(84) / 4)[:, None]
    form = Form(2, (Mean(7, 3, 0.5), Mean(1, 4, 0.8)), has_drift=True)
    windows = Windows.of(series, Layout.uniform("gaussian", 1), np.arange(84), form.lags)
    for own in form, form._replace(means=form.means[:1]):
        line = Autoregression.fit(windows, ((own, (0.3,)), (own._replace(order=0), (0.7,))))
        centres, _ = line.predict(windows.read(slice(13, None), np.float64)[:, 1:], 1)
        assert_allclose(centres, series[13:], atol=1e-6)


SIZES = np.array([1, 10, 100, 1000])
SHOPS = pd.DataFrame(
    (TRUTH.to_numpy()[:224] + NOISE[:896].reshape(224, 4)) * SIZES, TRUTH.index[:224], list("abcd")
)


@pytest.fixture(scope="module")
def of_shops():
    return fitted(SHOPS[:210].stack().to_frame("sales"))


def test_series_of_unlike_size_each_get_their_own_forecast_and_interval(of_shops, tmp_path):
    past = SHOPS[:210].assign(closed=0.0).stack().to_frame("sales")
    of_shops.save(tmp_path / "model")
    each = harmonium.load(tmp_path / "model").forecast_quantiles(past, 7, random_state=0)
    (*lows, _), (*highs, closed) = (x.to_numpy().reshape(5, 7) for x in each)
    lows, highs = lows / SIZES[:, None], highs / SIZES[:, None]
    assert_allclose(
        (highs - lows).mean(axis=1), 2 * 1.2816, rtol=0.25
    )  # the noise's deviation is 1
    assert np.abs((lows + highs) / 2 - TRUTH.sales[210:217].to_numpy()).mean(axis=1).max() < 0.8
    assert closed.max() < 0.1


def test_a_score_is_a_density_in_the_units_of_its_own_series(of_shops):
    small = SHOPS.a[:40].to_frame("sales")
    small.iloc[20] = np.nan
    gains = of_shops.score_samples(small) - of_shops.score_samples(small * 100)
    assert_allclose(gains, np.log(100) * small.sales.notna(), atol=1e-2)
    small.iloc[30] += 8
    assert of_shops.score_samples(small)[10:].argmin() == 20


def test_a_few_seasonal_columns_keep_their_season_among_many_without_one():
    table = signal.lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=(224, 20)), axis=0)
    table[:, :2] += TRUTH.to_numpy()
    past = pd.DataFrame(table[:210], DAYS[:210])
    errors = fitted(past).forecast(past, 14).to_numpy() - table[210:]
    assert np.abs(errors[:, :2]).mean() < 3
