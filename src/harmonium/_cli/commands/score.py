"""`harmonium score`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import harmonium
from harmonium._cli import documents, facts, outputs, ratings, series, tables, terminal
from harmonium._cli.labels import of_folders
from harmonium._cli.matching import matched_targets, read_for
from harmonium._cli.options import DataFile, Json, Labels, ModelFile, Reader, Target, reads_data


@reads_data
def score(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    target: Target = None,
    columns: ratings.Columns = None,
    method: Annotated[
        str,
        Option(
            metavar="auto|exact|ais|reverse_ais",
            help="'auto' is exact if a layer is small, and otherwise AIS.",
        ),
    ] = "auto",
    as_json: Json = False,
    labels: Labels = None,
    each: Annotated[
        bool, Option("--each", help="Print each row's log-likelihood. An anomaly's is low.")
    ] = False,
) -> None:
    """Give the mean log-likelihood in nats a row, or the task's own metric."""
    model = harmonium.load(model_file)
    if each or series.applies(model):
        if labels or (each and as_json):
            raise ValueError(
                "--labels and --json do not apply to rows' likelihoods. Leave them out."
            )
        rows, likelihoods = _log_likelihoods(model, data, read, target, method)
        if each:
            outputs.write_for(rows, likelihoods[:, None], None, ["log_likelihood"])
        else:
            mean = {
                "log_likelihood": float(likelihoods.mean(dtype=float)),
                "rows": len(likelihoods),
            }
            terminal.show_facts(mean, as_json=as_json)
        return
    is_recommender = ratings.applies(model, columns)
    if is_recommender or documents.applies(model):
        if target or labels or method != "auto":
            flags, kind = "--labels, --target and --method", type(model).__name__
            raise ValueError(f"{flags} do not apply to an {kind}. Leave them out.")
        if is_recommender:
            scores = ratings.scores(model, data, read, columns)
        else:
            scores = documents.scores(model, data, read)
        terminal.show_facts(scores, as_json=as_json)
        return
    if labels and not hasattr(model, "predict"):
        raise ValueError("--labels applies only to a classifier or a regressor. Leave it out.")
    rows, y = read_for(model, data, read, target, labels)
    if hasattr(model, "predict"):
        if not (target or labels) and (classes := of_folders(rows, data, model)) is not None:
            y = classes
        y = None if y is None else matched_targets(model, y, labels or data)
        y = tables.as_target(model, y, labels or data)
    scores = facts.scores(model, rows, y, method)
    terminal.show_facts({**scores, "rows": rows.shape[0]}, as_json=as_json)


def _log_likelihoods(model: Any, data: Path, read: Reader, target: Target, method: str) -> Any:
    """The rows, and the log-likelihood of each."""
    from harmonium._estimators.imputer import rbm_if_imputer

    if isinstance(rbm := rbm_if_imputer(model), harmonium.RBM):
        rows, _ = read_for(model, data, read, target)
        return rows, rbm.score_samples(rows, method=method)
    if method != "auto":
        raise ValueError("--method applies only to an RBM. Leave it out.")
    if series.applies(model):
        if target:
            raise ValueError(
                "--target does not apply to a series. To leave a column out, use --drop."
            )
        rows, lengths = series.frames_and_lengths(model, data, read)
        return rows, model.score_samples(rows, lengths)
    if not hasattr(model, "log_likelihood_bound"):
        raise ValueError(
            f"This model ({type(model).__name__}) gives no likelihood. Leave --each out."
        )
    rows, _ = read_for(model, data, read, target)
    return rows, model.log_likelihood_bound(rows)
