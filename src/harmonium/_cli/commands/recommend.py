"""`harmonium recommend`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from harmonium._cli import outputs, ratings, terminal
from harmonium._cli.matching import load_for
from harmonium._cli.options import Force, ModelFile, Reader, reads_data

if TYPE_CHECKING:
    from harmonium._estimators.recommender import RBMRecommender


@reads_data
def recommend(
    model_file: ModelFile,
    user: Annotated[str, Argument(metavar="USER", help="An ID, as in the ratings file.")],
    read: Reader,
    n_items: Annotated[int, Option("-n", min=1, metavar="N", help="How many items.")] = 10,
    ratings_file: Annotated[
        Path | None,
        Option("--ratings", metavar="FILE", help="Go by USER's lines here, as for a new user."),
    ] = None,
    columns: ratings.Columns = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="A .csv or .tsv file, or standard output."),
    ] = None,
    force: Force = False,
) -> None:
    """Give the best items that a user has not rated."""
    from harmonium._estimators.recommender import top_for_new_user, top_for_user, user_number

    outputs.check_rows(out, [model_file, *filter(None, [ratings_file])], force, pictures=False)
    model = load_for(model_file, "recommend", "recommend items")
    if ratings_file:
        found = ratings.read_file(ratings_file, read, columns, known=ratings.column_names(model))
        items, predictions = top_for_new_user(model, _given_by(user, found, model), n_items)
    else:
        if user_number(model, user) >= len(model.users_):
            terminal.say(
                f"Warning: the model has no user {user!r}, so these are the best liked items "
                "overall. Give a new user's ratings with --ratings."
            )
        items, predictions = top_for_user(model, user, n_items)
    ratings.write(model, {"item": items}, predictions, out)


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
    return given[~pd.MultiIndex.from_arrays([given.index, given]).duplicated()]
