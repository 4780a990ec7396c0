"""`RBMRecommender` beside its peers, which need `pip install scikit-surprise implicit`.

Every model runs on one thread, and times are CPU seconds. The memory case needs Linux.
"""

import multiprocessing
import time

import common
import numpy as np
import pandas as pd
from memory import megabytes
from scipy import sparse
from threadpoolctl import threadpool_limits

from harmonium import RBMRecommender

_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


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


def print_rmse(name, seconds, guesses, test):
    print(f"{name:20} RMSE {np.sqrt(np.mean((guesses - test.rating) ** 2)):.4f}  {seconds:6.1f} s")


def print_ours(train, test, visible):
    seconds, model = fitted(train, visible=visible)
    print_rmse(f"RBM, {model.visible_}", seconds, model.predict_ratings(test.user, test.item), test)


def explicit(folder, validate):
    """RMSE, beside Surprise with its defaults."""
    import surprise

    train, test = movielens(folder, validate)
    print_ours(train, test, "auto")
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


def feedback(folder, validate):
    """NDCG@10 with the ratings left out, beside popularity and ALS."""
    train, test = (part[["user", "item"]] for part in movielens(folder, validate))
    popular, seen = train.item.value_counts().index, train.groupby("user").item
    seconds, model = fitted(train)
    inner_train, inner_test = split(train, 2)
    grid = [
        {"factors": factors, "regularization": penalty, "alpha": alpha}
        for factors in (32, 100)
        for penalty, alpha in ((5, 1), (10, 1), (20, 3), (40, 3), (80, 10))
    ]
    best = max(grid, key=lambda params: ndcg(als(inner_train, **params)[1], inner_test))
    for name, (taken, top_ten) in {
        "RBM, implicit": (seconds, model.recommend),
        "popularity": (0, lambda user: popular[~popular.isin(seen.get_group(user))][:10]),
        "ALS": als(train),
        "ALS, tuned": als(train, **best),
    }.items():
        print(f"{name:20} NDCG@10 {ndcg(top_ten, test):.4f}  {taken:6.1f} s")
    print(f"ALS was tuned on a tenth of the training part: {best}")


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
    print_ours(train, test, "auto")
    print(f"{len(train):,} ratings: peak {megabytes('VmHWM'):,.0f} MB, with the data", flush=True)


def memory(folder, validate):
    """Ten million ratings by 100,000 users of 20,000 items, in a process of its own."""
    process = multiprocessing.get_context("spawn").Process(target=fit_ten_million)
    process.start()
    process.join()


if __name__ == "__main__":
    common.run_cases(
        __doc__,
        explicit,
        units,
        feedback,
        memory,
        validate="score on a tenth of the training ratings, not on the test ratings",
    )
