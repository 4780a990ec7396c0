"""The conditional RBM with defaults, on chorales and on motion capture."""

import common
import numpy as np
from sklearn.linear_model import RidgeCV

from harmonium import ConditionalRBM


def fitted(X, lengths):
    seconds, model = common.timed(ConditionalRBM(random_state=0).fit, X, lengths)
    print(f"fit in {seconds:.0f} s: {model.n_lags_} lags, weight decay {model.weight_decay_:g}")
    return model


def chorales(folder, validate):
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


def motion(folder, validate):
    data = np.load(folder / "mocap" / "mocap_mit.npz")
    train, test = (np.split(data[x], data[f"{x}_lengths"].cumsum()[:-1]) for x in ("train", "test"))
    if validate:
        train, test = [x for at, x in enumerate(train) if at % 8 != 3], train[3::8]
    model = fitted(np.concatenate(train), list(map(len, train)))

    def windows(series):
        pairs = [
            (x[t - model.n_lags_ : t], x[t]) for x in series for t in range(model.n_lags_, len(x))
        ]
        return map(np.array, zip(*pairs, strict=True))

    (inputs, targets), (pasts, frames) = windows(train), windows(test)
    ridge = RidgeCV(np.logspace(-3, 4, 15)).fit(inputs.reshape(len(inputs), -1), targets)
    guesses = {
        "ConditionalRBM": np.concatenate(list(map(model.forecast, pasts))),
        "ridge regression": ridge.predict(pasts.reshape(len(pasts), -1)),
        "the last frame": pasts[:, -1],
    }
    for name, own in guesses.items():
        print(f"one-step squared error, {name}: {np.square(own - frames).sum(axis=1).mean():.3f}")


if __name__ == "__main__":
    common.run_cases(
        __doc__, chorales, motion, validate="score validation series: to choose settings"
    )
