"""The small models of formats 2 and 3, and the questions whose answers are stored with them.

The releases that wrote those files ran these recipes, so change none: add new ones.
"""

from functools import partial

import numpy as np
import pandas as pd
from samples import (
    DEEP,
    FAMILY,
    bars,
    clusters,
    data_for,
    documents,
    hidden,
    quick,
    quick_deep,
    quick_family,
    rounds,
    table,
    tastes,
    waves,
)

import harmonium

BRIEF = {"n_iter": 8, "random_state": 0}


def rbm(X, **params):
    return quick(4, **BRIEF, **params), [X]


def deep(kind, **params):
    return quick_deep(kind, **params), list(data_for(kind))


def family(kind, X=None, **params):
    model, usual = quick_family(kind, **params)
    return model, [usual if X is None else X]


def recommender(visible):
    return harmonium.RBMRecommender(2, visible=visible, **BRIEF), [tastes(visible)[0]]


def skewed():
    return table().assign(grams=lambda rows: np.exp(rows.grams / 500))


def letters():
    codes = (clusters()[:, :5] * 2 + clusters()[:, 5:10]).astype(int)
    return pd.DataFrame(np.array(list("ACGT"))[codes], columns=list("vwxyz"))


def photographs():
    noise = np.random.default_rng(0).normal(0, 0.05, (40, 12, 12, 3))
    return bars(40)[0][..., None] * [0.4, 0.2, 0.1] + 0.3 + noise


def shares():
    """Measurements between 0 and 1, and their classes."""
    X, y = data_for("backprop")
    return [0.3 + 0.3 * X[:, :4] + np.random.default_rng(0).normal(0, 0.03, (len(X), 4)), y]


def shaded():
    """Shaded squares on a black ground."""
    return np.pad(np.random.default_rng(0).uniform(0.3, 0.9, (40, 8, 8)), [[0], [2], [2]])


def untidy_series():
    """The newest row first, with two absent days and a code for a missing value."""
    frames = pd.DataFrame(waves(90), pd.date_range("2020", periods=90), ["a", "b"])
    frames.iloc[30, 0] = -999
    return frames.drop(frames.index[20:22])[::-1]


def panel():
    return pd.DataFrame(waves(90), pd.MultiIndex.from_product([["p", "q"], range(45)]), ["a", "b"])


def rides():
    """Skewed fares, tips that are often 0, and gaps below the first rows."""
    rng = np.random.default_rng(0)
    fare, by_card = np.exp(rng.normal(2, 0.8, 200)), rng.random(200) < 0.6
    numbers = pd.DataFrame({"fare": fare, "tip": by_card * fare * rng.uniform(0.1, 0.3, 200)})
    rows = numbers.round(2).assign(payment=np.where(by_card, "card", "cash"))
    return pd.concat([rows[:4], hidden(rows[4:], 0.1)])


def sales():
    """Sixteen weeks of working days, with a holiday."""
    days = pd.bdate_range("2021-01-04", periods=80, name="day")
    counts = 20 + 8 * days.day_of_week.to_numpy() + np.random.default_rng(0).normal(size=80)
    return pd.DataFrame({"sales": counts.round(2)}, days).drop(days[30])


def shops():
    """Series of unlike size."""
    series = {name: sales() * size for name, size in zip("abc", [1, 32, 1024], strict=True)}
    return pd.concat(series, names=["shop"])


def boltzmann(n_components, X):
    return harmonium.BoltzmannMachine(n_components, n_chains=8, batch_size=20, **BRIEF), [X]


def long_enough_to_balance(model, data):
    return model.set_params(n_iter=30), data


# Data that later releases read in another way. Each has a checkpoint after its third epoch.
READ_OTHERWISE = {
    "shares": lambda: rbm(shares()[0]),
    "labelled_shares": lambda: (quick_deep("backprop", n_iter=6), shares()),
    "shaded": lambda: family("convolutional", shaded()),
    "untidy_series": lambda: family("conditional", untidy_series()),
    "panel": lambda: family("conditional", panel()),
}

# Each gives an estimator and the arguments of its `fit`.
RECIPES = {
    "rbm": lambda: rbm(clusters()),
    "textbook": lambda: rbm(clusters(), algorithm="cd", learning_rate=0.1, momentum=0.5),
    "pt": lambda: rbm(clusters(), algorithm="pt", n_chains=4),
    "ptt": lambda: rbm(clusters(n_columns=5), algorithm="ptt", n_chains=20),
    "sparse": lambda: rbm(clusters(), l1=1e-3, l1_squared=1e-3, sparsity_target=0.2),
    "range": lambda: rbm(clusters() * 16, input_range=(0, 16), optimizer="adam"),
    "spin": lambda: rbm(clusters() * 2 - 1, hidden="spin"),
    "gaussian": lambda: rbm(waves(), visible="gaussian"),
    "categorical": lambda: rbm(letters()),
    "mixed": lambda: rbm(skewed()),
    "missing": lambda: rbm(hidden(clusters())),
    "relu": lambda: rbm(clusters(), hidden="relu"),
    "drelu": lambda: rbm(clusters(), hidden="drelu"),
    "gaussian_hidden": lambda: rbm(clusters(), hidden="gaussian"),
    **{kind: partial(deep, kind) for kind in DEEP},
    "generative": partial(deep, "hybrid", objective="generative"),
    "discriminative": partial(deep, "hybrid", objective="discriminative"),
    "imputer": lambda: (harmonium.RBMImputer(4, **BRIEF), [hidden(table())]),
    "topics": lambda: (harmonium.RBMTopicModel(4, **BRIEF), [documents()[0]]),
    **{f"recommender_{x}": partial(recommender, x) for x in ("gaussian", "softmax", "implicit")},
    **{kind: partial(family, kind) for kind in FAMILY},
    "conditional_binary": lambda: family("conditional", rounds(80), n_lags=2),
    "convolutional_colour": lambda: family("convolutional", photographs()),
    # Since format 3.
    "boltzmann": lambda: long_enough_to_balance(*boltzmann(0, clusters())),
    "boltzmann_hidden": lambda: boltzmann(2, letters()),
    "balanced": lambda: long_enough_to_balance(*rbm(clusters())),
    "full_covariance": lambda: rbm(rides()),
    "full_imputer": lambda: (harmonium.RBMImputer(4, **BRIEF), [rides()]),
    "dated": lambda: family("conditional", sales()),
    "sizes": lambda: family("conditional", shops()),
    "search": lambda: (harmonium.RBM(4, random_state=0), [clusters(60, 6)]),
}


def answers(model, X):
    """What the model says, without drawing, about a few of its rows."""
    if isinstance(model, harmonium.RBMRecommender):
        found = {"recommend": model.recommend(3, 5), "similar_items": model.similar_items(3, 5)}
        if "rating" in X:
            found["predict_ratings"] = model.predict_ratings(X.user[::200], X.item[::200])
    elif isinstance(model, harmonium.ConditionalRBM):
        found = {"forecast": model.forecast(X), "transform": model.transform(X)[-2:]}
        found["score_samples"] = model.score_samples(X)[-2:]
    elif isinstance(model, harmonium.RBMImputer) and "payment" in X:  # it would draw numbers
        found = {"payment": model.transform(X[:4].assign(payment=None)).payment}
        found["score"] = model.score(X[:4])
    elif isinstance(model, harmonium.RBMImputer):
        whole = table()[:4]
        found = {name: model.transform(whole.assign(**{name: None}))[name] for name in whole}
    else:
        methods = ["transform", "reconstruct", "predict", "predict_proba"]
        if isinstance(model, harmonium.RBM | harmonium.BoltzmannMachine):
            methods = ["transform", "score_samples"] if model.n_components_ else ["score_samples"]
        found = {name: getattr(model, name)(X[:2]) for name in methods if hasattr(model, name)}
    return {name: flat(values) for name, values in found.items()}


def flat(values, most=20):
    if isinstance(values, pd.DataFrame):
        values = values.to_numpy()
    values = np.ravel(values)
    return values[:: -(-len(values) // most)].tolist()
