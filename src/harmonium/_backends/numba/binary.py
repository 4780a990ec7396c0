"""Half-steps from packed binary states, on float32 weights: field, means and draw in one pass."""

from typing import Any

import numpy as np

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import native
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import compiled, inlined, inner
from harmonium._backends.numba.layout import room_for
from harmonium._backends.numba.listing import list_bits
from harmonium._backends.numba.project import add_rows
from harmonium._backends.numba.threads import Led, share, spread
from harmonium._common.keys import LANES

_ROWS_IN_A_BAND = 256
FEWEST_ROWS_A_PART = 32


@inlined
def share_of(n_rows: int, n_tiles: int, part: Any, fewest_rows: int) -> Any:
    """The rows and the tiles of one part.

    Parts with the same rows each list them, and parts with the same tiles each fetch those weights.
    So few rows are split by tiles, as the update is, which leaves each core its own weights.
    """
    n_groups = min(part[1], max(n_rows // fewest_rows, -(-part[1] // n_tiles)))
    group = part[0] * n_groups // part[1]
    first, last = -(-group * part[1] // n_groups), -(-(group + 1) * part[1] // n_groups)
    start, stop = share(n_tiles, (part[0] - first, last - first))
    return (n_rows * first // part[1], n_rows * last // part[1]), range(start, stop)


@inner
def untransposed(drawn: np.ndarray) -> np.ndarray:
    words = native.empty((drawn.shape[1], len(drawn)), np.uint64)
    for word in range(len(drawn)):
        for row in range(len(words)):
            words[row, word] = drawn[word, row]
    return words


@inner
def _respond(
    part: Any,
    words: np.ndarray,
    side: Any,
    key: Any,
    are_means: bool,
    values: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """Draws are transposed, so that two threads do not share a cache line."""
    (tiles, bias), sums = side, room_for(_ROWS_IN_A_BAND)
    (first, last), own_tiles = share_of(len(words), len(tiles), part, FEWEST_ROWS_A_PART)
    for top in range(first, last, _ROWS_IN_A_BAND):
        listed = words[top : min(top + _ROWS_IN_A_BAND, last)]
        starts, units = list_bits(listed)
        for tile in own_tiles:
            lanes = v.read(bias, (tile * LANES,), -f.SATURATED)
            add_rows(starts, units, None, tiles, tile, lanes, sums[: len(listed)])
            for row in range(top, top + len(listed)):
                field = v.load(sums, (row - top, 0))
                if len(values) and not are_means:
                    v.write(values, (row, tile * LANES), field)
                    continue
                odds = f.odds_against(field)
                if len(values):
                    v.write(values, (row, tile * LANES), 1.0 / (1.0 + odds))
                if drawn.shape[1]:
                    drawn[tile, row] = f.draw(odds, key, row, tile)


@Led
def run(
    team: np.ndarray,
    words: np.ndarray,
    sides: Any,
    keys: np.ndarray,
    are_means: bool,
    values: np.ndarray,
) -> Any:
    """A half-step for each row of `keys`, through each of two sides in turn.

    A side is tiles and a bias. `values` is empty, or gets the means or else the field. An
    empty row of keys gives no draw.
    """
    for turn in range(len(keys)):
        side = sides[turn % 2]
        drawn = native.empty((len(side[0]), len(words) * (keys.size > 0)), np.uint64)
        spread(team, _respond, (words, side, f.stream(keys, turn), are_means, values, drawn))
        words = untransposed(drawn)
    return words


@compiled
def dot(words: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(words)):
        total = v.splat(0.0)
        for word in range(words.shape[1]):
            total += v.by_bit(words[row, word], v.read(vector, (word * LANES,), 0.0), 0.0)
        out[row] = v.total(total)
