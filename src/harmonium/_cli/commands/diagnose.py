"""`harmonium diagnose`."""

from dataclasses import asdict

import harmonium
from harmonium._cli import terminal
from harmonium._cli.matching import read_for
from harmonium._cli.options import DataFile, Json, ModelFile, Reader, reads_data


@reads_data
def diagnose(model_file: ModelFile, data: DataFile, read: Reader, as_json: Json = False) -> None:
    """Compare an RBM's samples with the data, and name any problem."""
    from harmonium._estimators.imputer import rbm_if_imputer

    model = rbm_if_imputer(harmonium.load(model_file))
    if not isinstance(model, harmonium.RBM):
        raise ValueError(
            f"{model_file} holds a model ({type(model).__name__}) that has no diagnosis. Give an "
            "RBM or an imputer."
        )
    diagnosis = model.diagnose(read_for(model, data, read)[0])
    if as_json:
        terminal.show_facts(asdict(diagnosis), as_json=True)
    else:
        for line in repr(diagnosis).splitlines():
            terminal.show(line)
