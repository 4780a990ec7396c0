"""What `train`, `score`, `predict` and `info` do for a recommender."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from harmonium._cli import outputs
from harmonium._cli.options import Reader, Sources

if TYPE_CHECKING:
    from harmonium._estimators.base import Estimator
    from harmonium._estimators.recommender import RBMRecommender

Columns = Annotated[
    str | None,
    Option(metavar="USER,ITEM[,RATING]", help="A ratings file's columns, by name or position."),
]
_FLAGS = ("header", "separator", "decimal", "encoding")


def applies(model: "Estimator", columns: str | None) -> bool:
    if columns and not hasattr(model, "recommend"):
        raise ValueError("--columns applies only to a recommender. Leave it out.")
    return hasattr(model, "recommend")


def read_file(path: Path, read: Reader, columns: str | None, **more: Any) -> Any:
    from harmonium._io.ratings import read_ratings

    flags = {name: value for name, value in vars(read).items() if value is not None}
    if other := next((name for name in flags if name not in _FLAGS), None):
        raise ValueError(f"--{other} does not apply to ratings. To choose columns, use --columns.")
    chosen = [column.strip() for column in columns.split(",")] if columns else None
    return read_ratings(path, **flags, columns=chosen, **more)


def column_names(model: "RBMRecommender") -> Sequence[str]:
    from harmonium._estimators.recommender import ids_of

    return ids_of(model).names


def inputs(model: "RBMRecommender", sources: Sources) -> tuple[Any, Any, dict[str, Any]]:
    flags = sources.read, sources.columns
    ratings = read_file(sources.data, *flags)
    held_out = sources.validation and read_file(sources.validation, *flags, known=ratings.names)
    return ratings, None, {"X_val": held_out}


def summary(model: "RBMRecommender", ratings: Any, y: None) -> dict[str, Any]:
    last = {name: values[-1] for name, values in model.history_.items()}
    # Early stopping keeps an earlier epoch's weights.
    return _sizes(model) | ({} if model.early_stopping else last)


def describe(model: "RBMRecommender") -> dict[str, Any]:
    return {
        "kind": type(model).__name__,
        **_sizes(model),
        "seed": model.random_state,
        "learning_rate": model.learning_rate_,
        "weight_decay": model.weight_decay_,
    }


def _sizes(model: "RBMRecommender") -> dict[str, Any]:
    from harmonium._estimators.base import fitted_of

    return {
        "ratings": fitted_of(model).predictor.seen.nnz,
        "users": len(model.users_),
        "items": len(model.items_),
        "visible": model.visible_,
        "hidden_units": model.n_components,
        "epochs": model.n_iter_,
    }


def scores(
    model: "RBMRecommender", path: Path, read: Reader, columns: str | None
) -> dict[str, Any]:
    ratings = read_file(path, read, columns, known=column_names(model))
    metric = "ndcg" if model.visible_ == "implicit" else "rmse"
    return {metric: abs(model.score(ratings)), "rows": len(ratings.users)}


def predict(
    model: "RBMRecommender", path: Path, read: Reader, columns: str | None, out: Path | None
) -> None:
    users, items, *_ = read_file(path, read, columns, known=column_names(model), n_roles=2)
    write(model, {"user": users, "item": items}, model.predict_ratings(users, items), out)


def write(model: "RBMRecommender", ids: dict[str, Any], predictions: Any, out: Path | None) -> None:
    import pandas as pd

    name = "score" if model.visible_ == "implicit" else "rating"
    outputs.write(pd.DataFrame(ids | {name: predictions}), out)
