"""`harmonium forecast`."""

from typing import Annotated

from typer import Option

from harmonium._cli import facts, outputs, series
from harmonium._cli.matching import load_for
from harmonium._cli.options import DataFile, Force, ModelFile, Reader, TableFile, reads_data


@reads_data
def forecast(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    n_steps: Annotated[int, Option("-n", min=1, metavar="N", help="How many frames.")] = 1,
    out: TableFile = None,
    force: Force = False,
) -> None:
    """Give the frames that are expected to follow each series of a file."""
    import pandas as pd

    from harmonium._io.limits import check_result

    outputs.check_rows(out, [model_file, data], force, pictures=False)
    model = load_for(model_file, "forecast", "forecast")
    rows, names = series.read_series(model, data, read)
    if (lengths := series.lengths_in(names, data)) is None:
        outputs.write(model.forecast(rows, n_steps), out, facts.names(model))
        return
    check_result(len(lengths) * n_steps, rows.shape[1] + 1, bytes_a_cell=8)
    ends = lengths.cumsum()
    parts = (model.forecast(rows[a:b], n_steps) for a, b in zip(ends - lengths, ends, strict=True))
    table = pd.concat(pd.DataFrame(part, columns=facts.names(model)) for part in parts)
    table.insert(0, "series", names.iloc[(ends - 1).repeat(n_steps), 0].to_numpy(), True)
    outputs.write(table, out, [str(names.columns[0]), *map(str, table.columns[1:])])
