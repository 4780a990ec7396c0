"""`harmonium score`."""

from typing import Annotated

from typer import Option

import harmonium
from harmonium._cli import terminal
from harmonium._cli.matching import read_for
from harmonium._cli.options import DataFile, Json, ModelFile, Reader, reads_data


@reads_data
def score(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    method: Annotated[
        str,
        Option(
            metavar="auto|exact|ais|reverse_ais",
            help="'auto' is exact if a layer is small, and otherwise AIS.",
        ),
    ] = "auto",
    as_json: Json = False,
) -> None:
    """Give the mean log-likelihood, in nats a row."""
    model = harmonium.load(model_file)
    scores = model.score_samples(read_for(model, data, read), method=method)
    # Reverse AIS estimates each row's probability without going through one log Z.
    log_z = None if method == "reverse_ais" else model.log_partition(method)
    facts = {
        "log_likelihood": float(scores.mean(dtype=float)),
        "method": log_z.method if log_z else method,
        "std_error": float(log_z.std_error) if log_z else None,
        "rows": len(scores),
    }
    terminal.show_facts(facts, as_json=as_json)
