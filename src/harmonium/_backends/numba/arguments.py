"""From the back end's arrays, states and keys to the few types that kernels are compiled for."""

from functools import partial
from typing import Any, cast

import numpy as np

from harmonium._backends.numba import layout, pointwise, rounded
from harmonium._backends.protocol import Array, Matrix, States, TwoValued, is_sparse
from harmonium._common.keys import Key

_NO_MATRIX = np.empty((0, 0, 0), np.float32)
_NO_KEYS = np.empty(0, np.uint64)


def _as_compiled(dtype: type, array: Any) -> np.ndarray:
    """Every array that a kernel reads comes through here, as kernels take no strides.

    Numba would also compile again for each type, and for an array that cannot be written.
    """
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


as_floats, as_words, as_integers = (
    partial(_as_compiled, x) for x in (np.float32, np.uint64, np.int64)
)


def read_only(rows: np.ndarray) -> np.ndarray:
    """`as_floats` for users' rows, which may be read-only and too large to copy."""
    view = np.ascontiguousarray(rows, np.float32).view()
    view.flags.writeable = False
    return view


def stream(key: Key) -> tuple[int, np.ndarray]:
    """One type for both kinds of key, so that kernels compile once."""
    return (0, as_words(key)) if isinstance(key, np.ndarray) else (cast(int, key), _NO_KEYS)


def streams(keys: list[Key]) -> np.ndarray:
    """See `functions.stream`. With no keys, there is one empty row."""
    return np.array(keys, np.uint64).reshape(max(len(keys), 1), -1)


def sides_of(machine: TwoValued) -> list[tuple]:
    """Up and then down: the matrix, the bias it adds to, and the `offs` before and after it."""
    weights, (visible, hidden), offs = machine
    return [(weights.up, as_floats(hidden), *offs), (weights.down, as_floats(visible), *offs[::-1])]


def as_packed(values: np.ndarray, off: float) -> np.ndarray | None:
    words = np.empty((len(values), layout.n_words(values.shape[1])), np.uint64)
    return words if pointwise.pack(read_only(values), off, words) else None


def as_bits(states: States, matrix: Matrix) -> tuple[np.ndarray, float] | None:
    """Words, and the value of a unit that is off. Only rounded weights take spins as bits."""
    if layout.is_packed(states):
        return as_words(states), 0.0
    if is_sparse(states) or not isinstance(matrix, rounded.Rounded):
        return None
    words = as_packed(states, -1.0)
    return None if words is None else (words, -1.0)


def known_bits(states: States, off: float) -> np.ndarray:
    """Of states that are known to be 1 or `off`."""
    if layout.is_packed(states):
        return as_words(states)
    words = as_packed(states, float(off))
    assert words is not None
    return words


def states_of(words: np.ndarray, off: float, n_units: int) -> States:
    return 2 * layout.unpack(words, n_units) - 1 if off else words


def as_rows(spread: Array, field: Array) -> np.ndarray:
    """One row or one for each of the field's, of its width."""
    if spread.shape == field.shape:
        return as_floats(spread)
    rows = np.empty((len(spread) if spread.ndim == 2 else 1, field.shape[1]), np.float32)
    rows[:] = spread
    return rows


def or_empty(matrix: Matrix | None) -> Matrix:
    return _NO_MATRIX if matrix is None else matrix


def listed(compressed: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A CSR or CSC matrix's arrays, in the one set of types that kernels compile for."""
    starts, places, values = compressed.indptr, compressed.indices, compressed.data
    return starts.astype(np.int64), places.astype(np.uint32), values.astype(np.float32)


def by_layout(states: States, off: np.float32) -> tuple:
    """The states as words and their `off`, as an array or listed by unit. The rest is None."""
    if layout.is_packed(states):
        return as_words(states), off, None, None
    if is_sparse(states):
        return None, off, None, listed(states.tocsc())
    return None, off, read_only(states), None
