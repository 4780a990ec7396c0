"""`harmonium export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import harmonium
from harmonium._cli import outputs
from harmonium._cli.options import Force, ModelFile


def export(
    model_file: ModelFile,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE.onnx", help="Where to write it.")],
    force: Force = False,
) -> None:
    """Write a model as an ONNX graph, which runs without harmonium."""
    outputs.check_file(out, [model_file], force)
    model = harmonium.load(model_file)
    if not hasattr(model, "save_onnx"):
        raise ValueError(
            f"{model_file} holds a model ({type(model).__name__}) that has no ONNX graph. Give an "
            "RBM, a DBN, an autoencoder, a classifier or a regressor."
        )
    model.save_onnx(out)
