"""`harmonium recommend`, `similar` and `update`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from harmonium._cli import outputs, tasks, terminal
from harmonium._cli.options import (
    Columns,
    Force,
    ListFile,
    ModelFile,
    Reader,
    Sources,
    out_option,
    reads_data,
)

NItems = Annotated[int, Option("-n", min=1, metavar="N", help="How many items.")]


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
    columns: Columns = None,
    out: ListFile = None,
    force: Force = False,
    for_all: Annotated[bool, Option("--all", help="For every user, in place of USER.")] = False,
    rank_by: Annotated[
        str,
        Option(metavar="auto|rating", help="What is likely to be picked and liked, or ratings."),
    ] = "auto",
) -> None:
    """Give the best items that a user has not rated."""
    from harmonium._cli.tasks.ratings import RatingsTask

    if for_all == (user is not None) or (for_all and ratings_file):
        raise BadParameter("give either USER, perhaps with --ratings, or --all.")
    outputs.check_rows(out, [model_file, ratings_file], force, pictures=False)
    task = tasks.load_as(RatingsTask, model_file, "recommend items")
    if user is None:
        outputs.write(task.model.recommend_all(n=n_items, rank_by=rank_by), out)
    else:
        sources = Sources(ratings_file, read, columns=columns) if ratings_file else None
        task.recommend(user, sources, n_items, rank_by, out)


def similar(
    model_file: ModelFile,
    item: Annotated[str, Argument(metavar="ITEM", help="An ID, as in the ratings file.")],
    n_items: NItems = 10,
    out: ListFile = None,
    force: Force = False,
) -> None:
    """Give the items that are most like one, by a recommender."""
    from harmonium._cli.tasks.ratings import RatingsTask

    outputs.check_rows(out, [model_file], force, pictures=False)
    task = tasks.load_as(RatingsTask, model_file, "find similar items")
    task.list_similar(item, n_items, out)


@reads_data
def update(
    model_file: ModelFile,
    data: Annotated[Path, Argument(metavar="RATINGS", help="A file of new ratings.")],
    read: Reader,
    out: Annotated[Path, out_option("MODEL", "Where to save it; with --force, in place.")],
    columns: Columns = None,
    force: Force = False,
) -> None:
    """Teach a recommender new ratings, users and items."""
    from harmonium._cli.tasks.ratings import RatingsTask

    outputs.check_file(out, [data], force)
    task = tasks.load_as(RatingsTask, model_file, "learn new ratings")
    task.update(Sources(data, read, columns=columns), out)
    terminal.show_facts({**task.summary(None), **task.scores_of_fit(None, None, {}), "model": out})
