"""`harmonium recommend`, `similar` and `update`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from harmonium._cli import outputs, ratings, terminal
from harmonium._cli.matching import load_for
from harmonium._cli.options import Force, ModelFile, Reader, reads_data

if TYPE_CHECKING:
    from harmonium._estimators.recommender import RBMRecommender


NItems = Annotated[int, Option("-n", min=1, metavar="N", help="How many items.")]
ListFile = Annotated[
    Path | None,
    Option("--out", "-o", metavar="FILE", help="A .csv or .tsv file, or standard output."),
]


@reads_data
def recommend(
    model_file: ModelFile,
    read: Reader,
    user: Annotated[
        str | None, Argument(metavar="USER", help="An ID, as in the ratings file.")
    ] = None,
    n_items: NItems = 10,
    ratings_file: Annotated[
        Path | None,
        Option("--ratings", metavar="FILE", help="Go by USER's lines here, as for a new user."),
    ] = None,
    columns: ratings.Columns = None,
    out: ListFile = None,
    force: Force = False,
    for_all: Annotated[bool, Option("--all", help="For every user, in place of USER.")] = False,
    rank_by: Annotated[
        str,
        Option(metavar="auto|rating", help="What is likely to be picked and liked, or ratings."),
    ] = "auto",
) -> None:
    """Give the best items that a user has not rated."""
    from harmonium._estimators.recommender import top_for_new_user, top_for_user, user_number

    if for_all == (user is not None) or (for_all and ratings_file):
        raise BadParameter("give either USER, perhaps with --ratings, or --all.")
    outputs.check_rows(out, [model_file, *filter(None, [ratings_file])], force, pictures=False)
    model = load_for(model_file, "recommend", "recommend items")
    if user is None:
        outputs.write(model.recommend_all(n=n_items, rank_by=rank_by), out)
        return
    if ratings_file:
        found = ratings.read_file(ratings_file, read, columns, known=ratings.column_names(model))
        given = _given_by(user, found, model)
        items, predictions = top_for_new_user(model, given, n_items, rank_by)
    else:
        if user_number(model, user) >= len(model.users_):
            terminal.say(
                f"Warning: the model has no user {user!r}, so these are the best liked items "
                "overall. Give a new user's ratings with --ratings."
            )
        items, predictions = top_for_user(model, user, n_items, rank_by)
    ratings.write(model, {"item": items}, predictions, out)


def similar(
    model_file: ModelFile,
    item: Annotated[str, Argument(metavar="ITEM", help="An ID, as in the ratings file.")],
    n_items: NItems = 10,
    out: ListFile = None,
    force: Force = False,
) -> None:
    """Give the items that are most like one, by a recommender."""
    import pandas as pd

    outputs.check_rows(out, [model_file], force, pictures=False)
    model = load_for(model_file, "similar_items", "find similar items")
    outputs.write(pd.DataFrame({"item": model.similar_items(item, n_items)}), out)


@reads_data
def update(
    model_file: ModelFile,
    data: Annotated[Path, Argument(metavar="RATINGS", help="A file of new ratings.")],
    read: Reader,
    out: Annotated[
        Path,
        Option("--out", "-o", metavar="MODEL", help="Where to save it; with --force, in place."),
    ],
    columns: ratings.Columns = None,
    force: Force = False,
) -> None:
    """Teach a recommender new ratings, users and items."""
    outputs.check_file(out, [data], force)
    model = load_for(model_file, "recommend", "learn new ratings")
    model.partial_fit(ratings.read_file(data, read, columns, known=ratings.column_names(model)))
    model.save(out)
    terminal.show_facts({**ratings.summary(model, None, None), "model": out})


def _given_by(user: str, found: Any, model: "RBMRecommender") -> Any:
    import pandas as pd

    own = (found.users.astype(str) == user).to_numpy()
    if not own.any():
        raise ValueError(f"The --ratings file has no line of user {user!r}. Check the ID.")
    if found.values is None and model.visible_ != "implicit":
        raise ValueError("The --ratings file has only users and items. Add a column of ratings.")
    given = pd.Series(1 if found.values is None else found.values[own], found.items[own])
    if model.visible_ == "implicit":
        return given.groupby(level=0).max().to_dict()
    return given
