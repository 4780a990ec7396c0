"""The conditional RBM with defaults, on dated series, music and motion capture."""

import time
import warnings
from unittest import mock

import common
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from harmonium import ConditionalRBM, read_data
from harmonium._baselines.autoregression import Autoregression
from harmonium._training.windows import Futures

# The frames in a season, and in a forecast.
_SETS = {
    "airline": (12, 12),
    "car_sales": (12, 12),
    "temperatures": (365, 30),
    "taxi_rides": (336, 336),
    "pollution": (24, 24),
}
_N_ORIGINS = 6


def fitted(X, lengths=None, **params):
    with warnings.catch_warnings(action="ignore"):
        ConditionalRBM(2, n_iter=1, n_lags=1).fit(np.arange(50.0) ** 0.5)  # loads the kernels
    started = time.process_time()
    model = ConditionalRBM(random_state=0, n_threads=1, **params).fit(X, lengths)
    print(
        f"fit in {time.process_time() - started:.0f} CPU s: {len(model.lags_)} lags up to "
        f"{model.n_lags_}, weight decay {model.weight_decay_:g}, noise {model.past_noise_:g}"
    )
    return model


class Backtest:
    """A model learns the first three quarters of a file, and forecasts from origins in the rest."""

    def __init__(self, folder, name, validate):
        table = read_data(folder / "series" / f"{name}.csv")
        self.table = table[: len(table) * 3 // 4] if validate else table
        self.season, self.n_steps = _SETS[name]
        first, last = len(self.table) * 3 // 4, len(self.table) - self.n_steps
        self.origins = np.linspace(first, last, _N_ORIGINS).astype(int)
        self.train, self.numbers = self.table[:first], self.table.select_dtypes("number")
        self.truth = np.array([self.numbers[at : at + self.n_steps] for at in self.origins])

    def over_origins(self, forecast):
        return np.array([forecast(self.table[:at]) for at in self.origins], float)

    def ratio(self, forecasts):
        """Of its mean absolute error to seasonal-naive's, with the columns standardised."""
        steps = np.arange(self.n_steps) % self.season - self.season
        naive = self.numbers.ffill().to_numpy()[self.origins[:, None] + steps]
        spreads = self.numbers[: len(self.train)].std().to_numpy()
        ours, theirs = (np.nanmean(np.abs(x - self.truth) / spreads) for x in (forecasts, naive))
        return ours / theirs


def autoregression_alone(model, past, n_steps=1):
    """Its Gaussian columns. The others keep their last value."""
    windows, encoding, _ = model._windows(model._arranged(past, None))
    futures, linear = Futures(windows, np.array([len(windows) - 1])), model._fitted.autoregression
    frames = windows.frames[-1:].repeat(n_steps, axis=0)
    for frame in frames:
        frame[linear.units] = linear.predict(futures.past(), len(frame))[0][0, linear.units]
        futures.append(frame[None])
    return encoding.decode(frames)[:, encoding.layout.families == "gaussian"]


def dated_figures(test):
    model, n_steps, columns = fitted(test.train), test.n_steps, test.numbers.columns
    with warnings.catch_warnings(action="ignore"):  # of bounds, such as no rain below zero
        both = test.over_origins(lambda X: model.forecast(X, n_steps)[columns])
        alone = test.over_origins(lambda X: autoregression_alone(model, X, n_steps))
        lows, highs = test.over_origins(
            lambda X: [x[columns] for x in model.forecast_quantiles(X, n_steps, random_state=0)]
        ).swapaxes(0, 1)
    is_covered = (lows <= test.truth) & (test.truth <= highs)
    return test.ratio(both), test.ratio(alone), is_covered[~np.isnan(test.truth)].mean()


def dated(folder, validate):
    """The files as they are, beside repeating the last season."""
    line, found = "{}: {:.2f}; the autoregression alone {:.2f}; 80% intervals cover {:.0%}", []
    for name in _SETS:
        found.append(dated_figures(Backtest(folder, name, validate)))
        print(line.format(name, *found[-1]))
    print(line.format("all", *np.exp(np.log(found).mean(axis=0))[:2], np.mean(found, axis=0)[2]))


def speed(folder, validate):
    """All of the taxi rides."""
    for n_lags in "auto", 336:
        fitted(pd.read_csv(folder / "series" / "taxi_rides.csv"), n_lags=n_lags)


def chorales(folder, validate):
    """Every column is binary, so the RBM works alone."""
    data, part = np.load(folder / "music" / "jsb_chorales.npz"), "valid" if validate else "test"
    model = fitted(data["train"], data["train_lengths"])
    X, lengths = data[part], data[f"{part}_lengths"]
    seconds, scores = common.timed(model.score_samples, X, lengths)
    print(f"chorales: {scores.mean():.2f} nats a frame, in {seconds:.0f} s")
    n_frames = lengths[:3].sum()
    longer = model.score_samples(X[:n_frames], lengths[:3], n_temperatures=10_000)
    print(f"ten times the temperatures, on three: {np.mean(longer - scores[:n_frames]):+.3f}")
    seconds, drawn = common.timed(model.sample, 1000, random_state=0)
    notes = drawn.sum(axis=1).mean(), X.sum(axis=1).mean()
    print("a frame in {:.1f} ms, with {:.1f} notes; the data has {:.1f}".format(seconds, *notes))


def nottingham(folder, validate):
    """On the first 1,000 frames."""
    data, part = np.load(folder / "music" / "nottingham.npz"), "valid" if validate else "test"
    model = fitted(data["train"], data["train_lengths"])
    lengths = np.diff(np.unique(data[f"{part}_lengths"].cumsum().clip(max=1000)), prepend=0)
    print(f"Nottingham: {model.score(data[part][:1000], lengths):.2f} nats a frame")


def no_autoregression(windows, blend=None):
    """Predicts each standardised column's mean, which leaves all the work to the RBM."""
    units = windows.frame_layout.units_of("gaussian")
    zeros = np.zeros((1, len(units)))
    return Autoregression(units, [zeros[:0]], zeros, zeros + 1)


def motion(folder, validate):
    """Every column is real: the autoregression alone, the RBM alone, and both."""
    data = np.load(folder / "mocap" / "mocap_mit.npz")
    train, test = (np.split(data[x], data[f"{x}_lengths"].cumsum()[:-1]) for x in ("train", "test"))
    if validate:
        train, test = [x for at, x in enumerate(train) if at % 8 != 3], train[3::8]
    data = np.concatenate(train), list(map(len, train))
    model = fitted(*data)
    with mock.patch.multiple(Autoregression, fit=no_autoregression, unrestricted=no_autoregression):
        rbm = fitted(*data, n_lags=2)

    def windows(series, n_lags):
        pairs = [(x[t - n_lags : t], x[t]) for x in series for t in range(n_lags, len(x))]
        return map(np.array, zip(*pairs, strict=True))

    inputs, targets = windows(train, rbm.n_lags_)
    # Each frame but the first two of its series, given all of the earlier ones.
    pasts = [x[:t] for x in test for t in range(rbm.n_lags_, len(x))]
    latest, frames = windows(test, rbm.n_lags_)
    ridge = RidgeCV(np.logspace(-3, 4, 15)).fit(inputs.reshape(len(inputs), -1), targets)
    guesses = {
        "both": np.concatenate(list(map(model.forecast, pasts))),
        "autoregression alone": np.concatenate([autoregression_alone(model, x) for x in pasts]),
        "RBM alone": np.concatenate(list(map(rbm.forecast, pasts))),
        "RidgeCV": ridge.predict(latest.reshape(len(pasts), -1)),
        "the last frame": latest[:, -1],
    }
    for name, own in guesses.items():
        print(f"one-step squared error, {name}: {np.square(own - frames).sum(axis=1).mean():.3f}")


if __name__ == "__main__":
    common.run_cases(
        __doc__,
        dated,
        speed,
        chorales,
        nottingham,
        motion,
        validate="score validation series: to choose settings",
    )
