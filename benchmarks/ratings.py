"""`RBMRecommender` beside its peers, which need `pip install scikit-surprise implicit`.

Every model runs on one thread, and times are CPU seconds. The memory case needs Linux.
"""

import copy
import multiprocessing
import time
import tracemalloc
from dataclasses import replace

import common
import numpy as np
import pandas as pd
from memory import megabytes
from scipy import sparse
from threadpoolctl import threadpool_limits

from harmonium import RBMRecommender

_DISCOUNTS = 1 / np.log2(np.arange(2, 12))
_EASE_GRID = [{"penalty": penalty} for penalty in (100, 200, 400, 800)]
_ALS_GRID = [
    {"factors": factors, "regularization": penalty, "alpha": alpha}
    for factors in (32, 100)
    for penalty, alpha in ((5, 1), (10, 1), (20, 3), (40, 3), (80, 10))
]


def split(ratings, seed=0):
    order = np.random.default_rng(seed).permutation(len(ratings))
    return ratings.iloc[order[len(order) // 10 :]], ratings.iloc[order[: len(order) // 10]]


def movielens(folder, validate):
    """Nine tenths and a tenth: of all the ratings, or to validate, of the training ratings."""
    ratings = pd.read_csv(folder / "movielens-small" / "ratings.csv").iloc[:, :3]
    train, test = split(ratings.set_axis(["user", "item", "rating"], axis=1))
    return split(train, 1) if validate else (train, test)


def cpu_timed(function, *arguments, **options):
    with threadpool_limits(1):
        started = time.process_time()
        result = function(*arguments, **options)
        return time.process_time() - started, result


def fitted(train, **params):
    model = RBMRecommender(n_threads=1, random_state=0, **params)
    model.fit(train.iloc[:40])  # compiles
    return cpu_timed(model.fit, train)


def altered(model, **changes):
    """A copy of a fitted model with a part switched off, which no setting does."""
    other, fitted = copy.copy(model), model._stored
    other._set_fitted(replace(fitted, predictor=replace(fitted.predictor, **changes)))
    return other


def rankings(model, seconds):
    """The default ranking, and each of its two parts alone. All come from one fit."""
    predictor = model._stored.predictor
    print(f"EASE has rank {len(predictor.ease.eigenvalues)}; the RBM's weight is {predictor.blend}")
    return {
        "ours, both": (seconds, model.recommend),
        "ours, EASE alone": (seconds, altered(model, blend=0.0).recommend),
        "ours, RBM alone": (seconds, altered(model, ease=None).recommend),
    }


def print_rmse(name, seconds, guesses, test):
    print(f"{name:20} RMSE {np.sqrt(np.mean((guesses - test.rating) ** 2)):.4f}  {seconds:6.1f} s")


def print_ours(train, test, visible):
    seconds, model = fitted(train, visible=visible)
    print_rmse(
        f"ours, {model.visible_}", seconds, model.predict_ratings(test.user, test.item), test
    )
    return model


def explicit(folder, validate):
    """RMSE with and without the RBM, beside Surprise with its defaults."""
    import surprise

    train, test = movielens(folder, validate)
    biases = altered(print_ours(train, test, "auto"), gain=0.0)
    print_rmse("ours, biases alone", 0, biases.predict_ratings(test.user, test.item), test)
    scale = surprise.Reader(rating_scale=(train.rating.min(), train.rating.max()))
    trainset = surprise.Dataset.load_from_df(train, scale).build_full_trainset()
    for name, peer in {
        "Surprise biases": surprise.BaselineOnly(verbose=False),
        "Surprise SVD": surprise.SVD(random_state=0),
        "Surprise SVD++": surprise.SVDpp(random_state=0),
    }.items():
        seconds, _ = cpu_timed(peer.fit, trainset)
        guesses = [peer.predict(*pair).est for pair in zip(test.user, test.item, strict=True)]
        print_rmse(name, seconds, np.array(guesses), test)


def units(folder, validate):
    """Gaussian against softmax units. This chose the default, so it never reads the test part."""
    for visible in "gaussian", "softmax":
        print_ours(*movielens(folder, validate=True), visible)


def ndcg(top_ten, test):
    """The mean over users. An item that training never saw counts as a miss."""
    return np.mean(
        [
            np.isin(top_ten(user), items) @ _DISCOUNTS / _DISCOUNTS[: len(items)].sum()
            for user, items in test.groupby("user").item
        ]
    )


def als(train, **params):
    from implicit.cpu.als import AlternatingLeastSquares

    rows, users = pd.factorize(train.user)
    columns, items = pd.factorize(train.item)
    matrix = sparse.csr_matrix((np.ones(len(train), np.float32), (rows, columns)))
    with threadpool_limits(1):
        peer = AlternatingLeastSquares(num_threads=1, random_state=0, **params)
    seconds, _ = cpu_timed(peer.fit, matrix, show_progress=False)

    def top_ten(user):
        row = users.get_loc(user)
        return items[peer.recommend(row, matrix[row])[0]]

    return seconds, top_ten


def tuned(peer, grid, measure, train):
    """With the settings that do best on a tenth of the training part."""
    inner_train, inner_test = split(train, 2)
    best = max(grid, key=lambda params: measure(peer(inner_train, **params)[1], inner_test))
    print(f"{peer.__name__} was tuned to {best}")
    return peer(train, **best)


def popularity(train):
    popular, seen = train.item.value_counts().index, train.groupby("user").item
    return 0, lambda user: popular[~popular.isin(seen.get_group(user))][:10]


def ease(train, penalty, rated=False):
    """Steck (2019). With fewer users than items, its inverse comes from that of the users' side."""
    rows, users = pd.factorize(train.user)
    columns, items = pd.factorize(train.item)
    matrix = np.zeros((len(users), len(items)))
    matrix[rows, columns] = train.rating / train.rating.mean() if rated else 1

    def solve():
        solved = np.linalg.solve(matrix @ matrix.T + penalty * np.eye(len(users)), matrix)
        return matrix @ matrix.T @ solved / (1 - (matrix * solved).sum(axis=0))

    seconds, scores = cpu_timed(solve)
    scores[rows, columns] = -np.inf
    return seconds, lambda user: items[np.argsort(-scores[users.get_loc(user)])[:10]]


def precision(top_ten, test):
    """The share of the ten that the user rated 4 or more in the test part, among users who did."""
    liked = test[test.rating >= 4].groupby("user").item
    return np.mean([np.isin(top_ten(user), items).mean() for user, items in liked])


def ranking(folder, validate):
    """Precision at 10 from ratings, beside EASE, ALS and popularity."""
    train, test = movielens(folder, validate)
    seconds, model = fitted(train)
    by_user = train.set_index(["user", "item"]).rating.sort_index()
    rated = [params | {"rated": True} for params in _EASE_GRID]
    for name, (taken, top_ten) in {
        **rankings(model, seconds),
        "ours, as new users": (seconds, lambda user: model.recommend_for(by_user.loc[user])),
        "EASE": tuned(ease, _EASE_GRID, precision, train),
        "EASE, on ratings": tuned(ease, rated, precision, train),
        "ALS": tuned(als, _ALS_GRID, precision, train),
        "popularity": popularity(train),
    }.items():
        print(f"{name:20} precision at 10 {precision(top_ten, test):.4f}  {taken:6.1f} s")
    print_tastes(model, train, folder)

    earlier, later = np.split(np.arange(len(train)), [len(train) * 10 // 11])
    model = fitted(train.iloc[earlier])[1]
    before = precision(model.recommend, test)
    seconds, _ = cpu_timed(model.partial_fit, train.iloc[later])
    after = precision(model.recommend, test)
    print(f"partial_fit of a tenth more: from {before:.4f} to {after:.4f}  {seconds:6.1f} s")


def print_tastes(model, train, folder):
    """For a new user who gives five stars to a genre's 20 most rated films."""
    films = pd.read_csv(folder / "movielens-small" / "movies.csv", index_col=0)
    popular = films.loc[train.item.value_counts().index]
    for genre in "Horror", "Children":
        loved = popular.index[popular.genres.str.contains(genre)][:20]
        top = films.loc[model.recommend_for(dict.fromkeys(loved, 5))]
        print(f"{genre}: {top.genres.str.contains(genre).sum()} of 10:", "; ".join(top.title))
    for item in popular.index[[12, 200, 1000]]:
        similar = films.title[model.similar_items(item, 4)]
        print(f"Similar to {films.title[item]}:", "; ".join(similar))


def feedback(folder, validate):
    """NDCG@10 with the ratings left out, beside EASE, ALS and popularity."""
    train, test = (part[["user", "item"]] for part in movielens(folder, validate))
    seconds, model = fitted(train)
    for name, (taken, top_ten) in {
        **rankings(model, seconds),
        "EASE": tuned(ease, _EASE_GRID, ndcg, train),
        "ALS": tuned(als, _ALS_GRID, ndcg, train),
        "popularity": popularity(train),
    }.items():
        print(f"{name:20} NDCG@10 {ndcg(top_ten, test):.4f}  {taken:6.1f} s")


def synthetic(n_users, n_items, n_ratings):
    """Half stars from biases, five tastes and noise. Some users and items are far more active."""
    rng = np.random.default_rng(0)
    chances = (rng.lognormal(size=n) for n in (n_users, n_items))
    users, items = (rng.choice(len(p), int(1.2 * n_ratings), p=p / p.sum()) for p in chances)
    cells = pd.unique(users * n_items + items)[:n_ratings]
    users, items = np.divmod(cells, n_items)
    values = rng.normal(3.5, 0.6, len(cells))
    values += rng.normal(0, 0.4, n_users)[users] + rng.normal(0, 0.4, n_items)[items]
    for _ in range(5):
        values += rng.normal(0, 0.5, n_users)[users] * rng.normal(0, 0.5, n_items)[items]
    ratings = np.rint(2 * values).clip(1, 10) / 2
    return pd.DataFrame({"user": users, "item": items, "rating": ratings}, copy=False)


def fit_ten_million():
    ratings = synthetic(100_000, 20_000, 10_100_000)
    train, test = ratings.iloc[:10_000_000], ratings.iloc[10_000_000:]
    model = print_ours(train, test, "auto")
    print(f"{len(train):,} ratings: peak {megabytes('VmHWM'):,.0f} MB, with the data", flush=True)
    tracemalloc.start()
    seconds, lists = cpu_timed(model.recommend_all)
    added = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"recommend_all: {len(lists):,} rows in {seconds:.0f} s, with {added:,.0f} MB more")


def memory(folder, validate):
    """Ten million ratings by 100,000 users of 20,000 items, in a process of its own."""
    process = multiprocessing.get_context("spawn").Process(target=fit_ten_million)
    process.start()
    process.join()


if __name__ == "__main__":
    common.run_cases(
        __doc__,
        explicit,
        ranking,
        units,
        feedback,
        memory,
        validate="score on a tenth of the training ratings, not on the test ratings",
    )
