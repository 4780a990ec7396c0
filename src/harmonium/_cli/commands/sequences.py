"""`harmonium couplings`, `harmonium contacts` and `harmonium mutations`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import harmonium
from harmonium._cli import outputs, tasks
from harmonium._cli.options import (
    DataFile,
    Force,
    ModelFile,
    Reader,
    Weighting,
    out_option,
    reads_data,
)

Alignment = Annotated[
    Path, Argument(metavar="ALIGNMENT", help="Its first sequence gives the residues' numbers.")
]
TableFile = Annotated[
    Path | None, out_option("FILE", "A table, or a .png. By default, CSV is printed.")
]


@reads_data
def couplings(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    out: Annotated[Path | None, out_option("FILE", "A table. By default, CSV is printed.")] = None,
    weighting: Weighting = True,
    force: Force = False,
) -> None:
    """Give the coupling of each pair of units, with what hidden units add around these rows."""
    from harmonium._cli.tasks.unsupervised import RBMTask

    outputs.check_rows(out, [model_file, data], force, pictures=False)
    tasks.load_as(RBMTask, model_file, "give couplings").couplings(data, read, weighting, out)


@reads_data
def contacts(
    model_file: ModelFile,
    alignment: Alignment,
    read: Reader,
    out: TableFile = None,
    separation: Annotated[
        int | None, Option(min=1, metavar="N", help="List pairs this far apart or more. Default 5.")
    ] = None,
    weighting: Weighting = True,
    force: Force = False,
) -> None:
    """List the pairs of sites that most likely touch, best first; or draw their map."""
    import pandas as pd

    from harmonium.sequences._couplings import NEAREST_CONTACT, ranked_pairs
    from harmonium.sequences._notation import numbered_residues

    outputs.check_rows(out, [model_file, alignment], force)
    if separation and outputs.is_picture(out):
        raise ValueError("--separation applies to a table, not to a picture. Leave it out.")
    model, rows = _model_and_rows(model_file, alignment, read)
    weights = harmonium.sequences.sequence_weights(rows) if weighting else None
    scores = harmonium.sequences.contact_scores(model, rows, sample_weight=weights)
    if outputs.is_picture(out):
        outputs.save_picture(harmonium.plot.contacts(scores), out)
        return
    names = {own.site: f"{own.letter}{number}" for number, own in numbered_residues(rows).items()}
    first, second = ranked_pairs(scores, separation or NEAREST_CONTACT).T
    table = {
        "site_i": first + 1,
        "site_j": second + 1,
        "residue_i": list(map(names.get, first)),
        "residue_j": list(map(names.get, second)),
        "score": scores[first, second].round(5),
    }
    outputs.write(pd.DataFrame(table), out)


@reads_data
def mutations(
    model_file: ModelFile,
    alignment: Alignment,
    read: Reader,
    mutants: Annotated[
        list[str] | None,
        Argument(
            metavar="[MUTANTS]...",
            help="Names such as H24A, H24A:E26K or p.His24Ala, or a table that has a column of "
            "them. By default, every substitution.",
        ),
    ] = None,
    out: TableFile = None,
    force: Force = False,
) -> None:
    """Give mutants' gain in log-likelihood over the alignment's first sequence."""
    from harmonium._cli.mutants import read_mutants
    from harmonium.sequences._sites import letters_of

    outputs.check_rows(out, [model_file, alignment, *map(Path, mutants or [])], force)
    if mutants and outputs.is_picture(out):
        raise ValueError("The picture shows every substitution. Leave the mutants out.")
    # With a file of mutants, the flags of tables are meant for that.
    model, rows = _model_and_rows(model_file, alignment, Reader() if mutants else read)
    if mutants:
        table, names = read_mutants(mutants, read, letters_of(model))
        effects = harmonium.sequences.mutation_effects(model, rows, names)
        table.insert(table.shape[1], "effect", effects.round(5), allow_duplicates=True)
    else:
        table = harmonium.sequences.mutation_effects(model, rows).round(5)
    if outputs.is_picture(out):
        outputs.save_picture(harmonium.plot.mutations(table), out)
    else:
        outputs.write(table if mutants else table.reset_index(), out)


def _model_and_rows(model_file: Path, alignment: Path, read: Reader) -> tuple[Any, Any]:
    from harmonium._cli.matching import read_for
    from harmonium.sequences._sites import as_alignment, of_sequences

    model = of_sequences(harmonium.load(model_file))
    return model, as_alignment(read_for(model, alignment, read)[0])
