"""`harmonium train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import harmonium
from harmonium._cli import outputs, terminal
from harmonium._cli.matching import matched
from harmonium._cli.options import DataFile, Force, Reader, Seed, pair, reads_data

_MOST_ROWS_SCORED = 10_000


@reads_data
def train(
    data: DataFile,
    read: Reader,
    out: Annotated[Path, Option("--out", "-o", metavar="MODEL", help="Where to save the model.")],
    hidden: Annotated[int, Option(min=1, metavar="N", help="Hidden units.")] = 256,
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="Passes over the data.")] = None,
    seed: Seed = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Keep progress here, and resume from it.")
    ] = None,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to monitor, and not to train on.")
    ] = None,
    early_stopping: Annotated[
        bool, Option("--early-stopping", help="Stop once held-out rows cease to improve.")
    ] = False,
    algorithm: Annotated[
        str, Option(metavar="pcd|cd|pt", help="Persistent chains, plain CD or parallel tempering.")
    ] = "pcd",
    learning_rate: Annotated[
        float | None, Option(metavar="RATE", help="Use plain SGD at this constant rate.")
    ] = None,
    batch_size: Annotated[int | None, Option(min=1, metavar="N", help="Rows an update.")] = None,
    input_range: Annotated[
        Any,
        Option(
            parser=pair(float, ",", "0,16"),
            metavar="LOW,HIGH",
            help="The values that mean off and on.",
        ),
    ] = None,
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="By default, one for each core.")
    ] = None,
    quiet: Annotated[bool, Option("--quiet", help="Print only warnings and errors.")] = False,
    force: Force = False,
) -> None:
    """Train a model on a data file, and save it.

    Settings that are left out are chosen from the data.
    """
    from harmonium._cli import unfinished

    resuming = checkpoint is not None and unfinished.is_of_run(out, checkpoint)
    outputs.check_file(out, [data, validation, checkpoint], force or resuming)
    if checkpoint:
        outputs.check_file(checkpoint, [data, validation], force=True)  # `fit` guards its content

    settings = {
        "n_iter": epochs,
        "random_state": seed,
        "early_stopping": early_stopping,
        "algorithm": algorithm,
        "learning_rate": learning_rate,
        "batch_size": batch_size,
        "input_range": input_range,
        "n_threads": threads,
        "verbose": int(not quiet),
    }
    model = harmonium.RBM(hidden, **{name: x for name, x in settings.items() if x is not None})
    rows, held_out = read(data), None
    if validation:
        names = getattr(rows, "columns", None)
        held_out = matched(read(validation), validation, names, rows.shape[1])

    try:
        model.fit(rows, X_val=held_out, checkpoint=checkpoint)
        if not quiet:
            terminal.say("Computing the log-likelihood.")
        summary = _summary(model, rows)
        model.save(out)
    except KeyboardInterrupt:
        _save_interrupted(model, out, checkpoint)
        raise Exit(130) from None
    if not quiet:
        terminal.show_facts({**summary, "model": out})


def _summary(model: Any, rows: Any) -> dict[str, Any]:
    """Scoring also leaves log Z in the model, so that it is saved."""
    from sklearn.utils import resample

    n_scored = min(rows.shape[0], _MOST_ROWS_SCORED)
    scored = resample(rows, replace=False, n_samples=n_scored, random_state=0)
    return {
        "rows": rows.shape[0],
        "visible_units": model.n_features_in_,
        "hidden_units": model.n_components,
        "epochs": model.n_iter_,
        "log_likelihood": model.score(scored),
        "method": model.log_partition().method,
    }


def _save_interrupted(model: Any, out: Path, checkpoint: Path | None) -> None:
    from harmonium._cli import unfinished

    if not model.__sklearn_is_fitted__():
        terminal.say("Interrupted before training began. No model was saved.")
        return
    if checkpoint and checkpoint.exists():
        unfinished.save(model, out, checkpoint)
        advice = f"Run the same command again to resume from {checkpoint}."
    else:
        model.save(out)
        advice = "To be able to resume a run, start it with --checkpoint FILE."
    terminal.say(f"Interrupted after epoch {model.n_iter_}. The model is saved in {out}. {advice}")
