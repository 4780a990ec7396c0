"""Pictures of a model of sequences: its motifs, contacts and mutation effects."""

from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harmonium._estimators.energy import EnergyModel
from harmonium._io.opening import optional
from harmonium.plot._inputs import as_numbers, check_count
from harmonium.sequences._couplings import NEAREST_CONTACT, ranked_pairs
from harmonium.sequences._sites import GAP, centred_weights, letters_of, of_sequences

_N_STRONGEST, _MOST_LOGOS = 20, 100
_LEAST_HEIGHT = 0.03  # of a logo's tallest letter; a smaller one could not be read
_CHEMISTRY = {
    "C": "tab:olive",
    "DE": "tab:red",
    "KRH": "tab:blue",
    "FWY": "tab:orange",
    "NQST": "tab:purple",
    "AGP": "tab:green",
    "ILMV": "black",
}
_BASES = {"A": "tab:green", "C": "tab:blue", "G": "tab:orange", "TU": "tab:red"}


def logos(model: EnergyModel, units: int | Iterable[int] | None = None) -> Figure:
    """Draw hidden units' weights as letters: upward where they excite the unit, else downward.

    Parameters
    ----------
    model : RBM or BoltzmannMachine
        Fitted on an alignment.
    units : int or list of int, optional
        Rows of `components_`. By default, the 20 with the largest weights.

    Returns
    -------
    Figure
        With amino acids coloured by their chemistry. It needs the extra ``harmonium[logos]``.
    """
    rbm = of_sequences(model)
    if not len(rbm.components_):
        raise ValueError("A logo shows a hidden unit, and this model has none. Draw its contacts.")
    weights, letters = centred_weights(rbm), list(map(str, letters_of(rbm)))
    strongest = np.argsort(-weights.var(axis=2).sum(axis=1))[:_N_STRONGEST]
    wanted = strongest if units is None else units
    chosen = np.array([*wanted] if isinstance(wanted, Iterable) else [wanted])
    is_valid = chosen.dtype.kind in "iu" and np.isin(chosen, range(len(weights))).all()
    if not is_valid or not 0 < len(chosen) <= _MOST_LOGOS:
        raise ValueError(
            f"units must be up to {_MOST_LOGOS} numbers from 0 to {len(weights) - 1}, not {units}."
        )
    logomaker = optional("logomaker", "logos", "a logo")
    size = np.clip(0.18 * weights.shape[1], 4, 40), 0.5 + 1.1 * len(chosen)
    figure, axes = plt.subplots(len(chosen), figsize=size, squeeze=False, layout="constrained")
    for ax, unit in zip(axes[:, 0], chosen, strict=True):
        _draw_logo(logomaker, ax, weights[unit], letters)
        ax.set_ylabel(f"Unit {unit}")
    axes[-1, 0].set_xlabel("Site")
    return figure


def _draw_logo(logomaker: Any, ax: Axes, weights: np.ndarray, letters: list[str]) -> None:
    """Letter by letter, as `logomaker.Logo` takes seconds over the many that are too small."""
    palette = _BASES if set(letters) <= set(f"ACGTU{GAP}") else _CHEMISTRY
    colours = {letter: colour for group, colour in palette.items() for letter in group}
    least, reach = _LEAST_HEIGHT * np.abs(weights).max(), [0.0, 0.0]
    for site, own in enumerate(weights, start=1):
        ends = [0.0, 0.0]  # of the stacks below the axis and above it
        for at in np.argsort(np.abs(own)):
            if abs(own[at]) > least:
                side, colour = int(own[at] > 0), colours.get(letters[at], "tab:gray")
                floor, ceiling = sorted((ends[side], ends[side] + own[at]))
                logomaker.Glyph(site, letters[at], floor, ceiling, ax=ax, color=colour)
                ends[side] += own[at]
        reach = [min(reach[0], ends[0]), max(reach[1], ends[1])]
    ax.axhline(0, color="black", linewidth=0.5)
    ax.set(xlim=(0.5, len(weights) + 0.5), ylim=(reach[0] - least - 1e-6, reach[1] + least + 1e-6))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 5, 10], integer=True))
    ax.spines[["top", "right"]].set_visible(False)


def contacts(
    scores: Any,
    truth: Any = None,
    *,
    separation: int = NEAREST_CONTACT,
    n_pairs: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a contact map of the best pairs.

    Parameters
    ----------
    scores : array-like of shape (n_sites, n_sites)
        From `sequences.contact_scores` or `RBM.couplings`. A higher score has a larger dot.
    truth : array-like of bool, of the same shape, optional
        The known contacts. They are shaded, and each pair is marked as right or wrong.
    separation : int, default=5
        How many sites apart a pair must at least be. For spins or neurons, give 1.
    n_pairs : int, optional
        By default, as many as there are sites.
    ax : Axes, optional
    """
    scores = as_numbers(scores)
    if scores.ndim != 2 or scores.shape[0] != scores.shape[1] or not np.isfinite(scores).all():
        raise ValueError("scores must be a square table of numbers, as contact_scores gives.")
    if truth is not None and (np.shape(truth) != scores.shape or not np.isin(truth, (0, 1)).all()):
        raise ValueError(f"truth must be True or False for each pair, in the shape {scores.shape}.")
    n_sites = len(scores)
    n_pairs = n_sites if n_pairs is None else n_pairs
    check_count("separation", separation)
    check_count("n_pairs", n_pairs)
    pairs = ranked_pairs(scores, separation)[:n_pairs]
    heights = scores[*pairs.T].clip(0)
    areas = (0.25 + 0.75 * heights / (heights.max(initial=0) or 1)) * max(300 / n_sites, 4) ** 2
    ax = ax or plt.subplots(figsize=(6, 6.3), layout="constrained")[1]
    title, groups = f"The {len(pairs)} likeliest contacts", [("tab:blue", "o", heights >= 0)]
    edges = 0.5, n_sites + 0.5
    if truth is not None:
        known = np.asarray(truth, bool) | np.asarray(truth, bool).T
        ax.imshow(known, cmap="Greys", vmin=0, vmax=4, extent=(*edges, *edges[::-1]))
        is_right = known[*pairs.T]
        groups = [("tab:blue", "o", is_right), ("tab:red", "x", ~is_right)]
        title += f": {is_right.sum()} right (dots), {np.sum(~is_right)} wrong (crosses)"
    for colour, marker, chosen in groups:
        x, y = np.concatenate([pairs[chosen], pairs[chosen, ::-1]]).T + 1
        ax.scatter(x, y, s=np.tile(areas[chosen], 2), color=colour, marker=marker)
    ax.set(xlim=edges, ylim=edges[::-1], aspect="equal", xlabel="Site", ylabel="Site", title=title)
    return ax


def mutations(table: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each substitution's effect: red if harmful, blue if helpful. A dot marks the wild type.

    Parameters
    ----------
    table : DataFrame of shape (n_sites, n_letters)
        From `sequences.mutation_effects`, without `mutants`.
    ax : Axes, optional
    """
    if np.ndim(table) != 2 or not np.size(table):
        raise ValueError("table must be sites x letters: call mutation_effects without mutants.")
    table = pd.DataFrame(table)
    if table.index.dtype.kind == "i":  # a residue outside the model leaves a grey stripe
        table = table.reindex(range(table.index.min(), table.index.max() + 1))
    effects = as_numbers(table).T
    size = np.clip(2 + 0.11 * len(table), 5, 30), 1.2 + 0.16 * len(effects)
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    reach = np.nanmax(np.abs(effects)) or 1
    colours = plt.get_cmap("RdBu").with_extremes(bad="lightgray")
    image = ax.imshow(effects, cmap=colours, vmin=-reach, vmax=reach, aspect="auto")
    rows, columns = np.nonzero(effects == 0)
    ax.scatter(columns, rows, s=6, color="black")
    ax.figure.colorbar(image, ax=ax, label="Gain in log-likelihood", pad=0.01)
    ticks = range(0, len(table), 1 + len(table) // 40)
    ax.set_xticks(ticks, [str(table.index[at]) for at in ticks], parse_math=False, rotation=90)
    ax.set_yticks(range(len(effects)), list(map(str, table.columns)), parse_math=False)
    ax.set(xlabel="Residue", ylabel="New letter")
    return ax
