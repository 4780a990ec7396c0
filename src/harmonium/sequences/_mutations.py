"""The likelihood of mutants of an alignment's first sequence."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from harmonium._common.blocks import blocks
from harmonium._common.notices import shown, warn
from harmonium._estimators.base import feature_names
from harmonium._estimators.energy import EnergyModel
from harmonium.sequences._notation import (
    HOW_TO_WRITE,
    STOP,
    Residue,
    is_mutant,
    numbered_residues,
    substitutions,
)
from harmonium.sequences._sites import in_letters_of, letters_of, of_sequences

# The new letter at each site that changes. None is a mutant of which the model can say nothing.
Changes = dict[int, Any] | None


def mutation_effects(
    model: EnergyModel, alignment: Any, mutants: str | Iterable[str] | None = None
) -> np.ndarray | pd.DataFrame:
    """Give mutants' gain in log-likelihood over the wild type, in nats: negative if harmful.

    Parameters
    ----------
    model : RBM or BoltzmannMachine
        Fitted on an alignment.
    alignment : DataFrame of shape (n_sequences, n_sites)
        Its first sequence is the wild type. If that one's title ends in a range, such as
        "/24-286", its residues are numbered so, and otherwise from 1. The lower-case insertions of
        an A2M file count too.
    mutants : list of str, optional
        Names such as "H24A", "H24A:E26K" for two substitutions, or "WT". HGVS names serve too:
        "p.His24Ala" or "p.[His24Ala;Glu26Lys]", and for DNA or RNA, "n.5T>A".

    Returns
    -------
    ndarray of shape (n_mutants,)
        NaN for a stop codon ("H24*"), an insertion, a frameshift, a missing name, and a residue
        that has no site in the model.
        Without `mutants`, a DataFrame of every substitution: residue numbers x letters.

    Raises
    ------
    ValueError
        If a name's first letter is not the wild type's residue of that number.
    """
    rbm = of_sequences(model)
    table = in_letters_of(rbm, alignment)
    residues, letters = numbered_residues(table), letters_of(rbm)
    if mutants is None:
        sites = {number: own.site for number, own in residues.items() if own.site is not None}
        gains = _gains(rbm, table, [{site: x} for site in sites.values() for x in letters])
        index = pd.Index(sites, name="residue")
        return pd.DataFrame(gains.reshape(-1, len(letters)), index, letters)

    names = [mutants] if isinstance(mutants, str) else mutants
    changes = [None if pd.isna(name) else _changes(str(name), residues, letters) for name in names]
    if changes and all(own is None for own in changes):
        warn(
            "No mutant has a site in the model, so every effect is NaN. The first sequence's "
            f"residues are numbered {_span(residues)}."
        )
    return _gains(rbm, table, changes)


def _changes(name: str, residues: dict[int, Residue], letters: list[Any]) -> Changes:
    if not is_mutant(name, letters):
        raise ValueError(f"{shown(name)} is not a mutant's name. {HOW_TO_WRITE}")
    if (listed := substitutions(name, letters)) is None:
        return None
    changes: dict[int, Residue] = {}
    for old, number, new in listed:
        residue = residues.get(number, Residue(old, None))
        if residue.letter != old:
            raise ValueError(
                f"{shown(name)} has {old} at {number}, but the first sequence has {residue.letter} "
                f"there. Its residues are numbered {_span(residues)}. Put the wild type first in "
                "the file, with the numbers of its first and last residues in its title, as in "
                ">name/24-286."
            )
        if number in changes:
            raise ValueError(f"{shown(name)} changes residue {number} twice. Leave one out.")
        if new not in (*letters, STOP):
            alphabet = "".join(map(str, letters))
            raise ValueError(f"{shown(name)} has {new}, but the model's letters are {alphabet}.")
        changes[number] = Residue(new, None if new == STOP else residue.site)
    by_site = {site: letter for letter, site in changes.values() if site is not None}
    return by_site if len(by_site) == len(changes) else None


def _span(residues: dict[int, Residue]) -> str:
    return f"from {min(residues, default=0)} to {max(residues, default=0)}"


def _gains(rbm: EnergyModel, alignment: pd.DataFrame, mutants: list[Changes]) -> np.ndarray:
    def free_energies(cells: np.ndarray) -> np.ndarray:
        named = pd.DataFrame(cells, columns=alignment.columns, dtype=object)
        return rbm.free_energy(named if feature_names(rbm) else cells)

    wild_type = alignment.iloc[:1].to_numpy(object)
    own, known = free_energies(wild_type), list(rbm.categories_.values())
    gains = np.empty(len(mutants))
    for block in blocks(len(mutants), wild_type.size):
        cells = wild_type.repeat(len(mutants[block]), axis=0)
        is_scored = np.zeros(len(cells), bool)
        for row, changes in enumerate(mutants[block]):
            if changes is not None and all(x in known[site] for site, x in changes.items()):
                cells[row, list(changes)], is_scored[row] = list(changes.values()), True
        is_changed = ((cells != wild_type) & pd.notna(cells)).any(axis=1)
        gains[block] = np.where(is_scored, (own - free_energies(cells)) * is_changed + 0.0, np.nan)
    return gains
