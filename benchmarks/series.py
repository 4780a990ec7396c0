"""The conditional RBM with defaults, on chorales and on motion capture."""

from unittest import mock

import common
import numpy as np
from sklearn.linear_model import RidgeCV

from harmonium import ConditionalRBM
from harmonium._baselines.autoregression import Autoregression


def fitted(X, lengths):
    seconds, model = common.timed(ConditionalRBM(random_state=0).fit, X, lengths)
    print(f"fit in {seconds:.0f} s: {model.n_lags_} lags, weight decay {model.weight_decay_:g}")
    return model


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


def no_autoregression(windows):
    """Predicts each standardised column's mean, which leaves all the work to the RBM."""
    units, n_fits = windows.frame_layout.units_of("gaussian"), windows.n_lags + 1
    zeros = np.zeros((n_fits, len(units)))
    return Autoregression(units, [zeros[:0]] * n_fits, zeros, zeros + 1)


def autoregression_alone(model, pasts):
    fitted, encoding = model._fitted, model._encoding
    rows = np.concatenate([model._windows(past, None)[0].past_after() for past in pasts])
    return encoding.decode(fitted.autoregression.predict(rows, encoding.layout.width)[0])


def motion(folder, validate):
    """Every column is real: the autoregression alone, the RBM alone, and both."""
    data = np.load(folder / "mocap" / "mocap_mit.npz")
    train, test = (np.split(data[x], data[f"{x}_lengths"].cumsum()[:-1]) for x in ("train", "test"))
    if validate:
        train, test = [x for at, x in enumerate(train) if at % 8 != 3], train[3::8]
    data = np.concatenate(train), list(map(len, train))
    model = fitted(*data)
    with mock.patch.object(Autoregression, "fit", no_autoregression):
        rbm = fitted(*data)

    def windows(series, n_lags):
        pairs = [(x[t - n_lags : t], x[t]) for x in series for t in range(n_lags, len(x))]
        return map(np.array, zip(*pairs, strict=True))

    inputs, targets = windows(train, model.n_lags_)
    pasts, frames = windows(test, max(model.n_lags_, rbm.n_lags_))
    ridge = RidgeCV(np.logspace(-3, 4, 15)).fit(inputs.reshape(len(inputs), -1), targets)
    guesses = {
        "both": np.concatenate(list(map(model.forecast, pasts))),
        "autoregression alone": autoregression_alone(model, pasts),
        "RBM alone": np.concatenate(list(map(rbm.forecast, pasts))),
        "RidgeCV": ridge.predict(pasts[:, -model.n_lags_ :].reshape(len(pasts), -1)),
        "the last frame": pasts[:, -1],
    }
    for name, own in guesses.items():
        print(f"one-step squared error, {name}: {np.square(own - frames).sum(axis=1).mean():.3f}")


if __name__ == "__main__":
    common.run_cases(
        __doc__, chorales, motion, validate="score validation series: to choose settings"
    )
