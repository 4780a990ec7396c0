"""`harmonium impute`."""

import harmonium
from harmonium._cli import outputs
from harmonium._cli.matching import read_whole_for
from harmonium._cli.options import DataFile, Force, ModelFile, Reader, TableFile, reads_data


@reads_data
def impute(
    model_file: ModelFile, data: DataFile, read: Reader, out: TableFile = None, force: Force = False
) -> None:
    """Give the file again with its missing cells filled in.

    Observed cells, and the columns left out with --drop, are copied.
    """
    outputs.check_rows(out, [model_file, data], force, pictures=False)
    model = harmonium.load(model_file)
    if not isinstance(model, harmonium.RBMImputer | harmonium.RBM | harmonium.DBM):
        raise ValueError(
            f"{model_file} holds a model ({type(model).__name__}) that cannot impute. Train one "
            "with --task impute."
        )
    rows, with_gaps_filled = read_whole_for(model, data, read)
    fill = model.transform if isinstance(model, harmonium.RBMImputer) else model.complete
    outputs.write_for(rows, with_gaps_filled(fill(rows)), out, None)
