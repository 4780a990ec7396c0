"""Sizes past which work is refused before any memory is taken: fixed ones, and the machine's."""

import math
from functools import cache

import psutil

MOST_COLUMNS = 5_000_000
MOST_CATEGORIES = 10_000  # in one column
MOST_WEIGHTS = 1_000_000_000  # in one model
MOST_UNPACKED_BYTES = 10_000_000_000
LONGEST_LINE = 200_000_000  # bytes
# Copies, gradients and the optimiser's moments. The textbook RBM takes 29, and the default one 38.
_LEAST_BYTES_A_WEIGHT = 28


def check_memory(n_bytes: int, work: str, fix: str) -> None:
    """`n_bytes` is the least that `work` takes, so that nothing is refused that could have run.

    The system would grant each array by itself, and kill the process once they were filled.
    """
    if n_bytes > (total := _machine_memory()):
        raise MemoryError(
            f"{work} needs at least {n_bytes / 1e9:,.1f} GB, and this machine has "
            f"{total / 1e9:,.1f} GB. {fix}"
        )


def check_result(n_rows: int, width: int, bytes_a_cell: int = 4) -> None:
    work = f"A result of {n_rows:,} rows and {width:,} columns"
    check_memory(int(n_rows) * int(width) * bytes_a_cell, work, "Take fewer rows at a time.")


def check_columns(n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise ValueError(
            f"There are {n_columns:,} columns, and the limit is {MOST_COLUMNS:,}. Keep fewer, "
            "or check that rows and columns are not exchanged."
        )


def check_weights(
    n_weights: int,
    bytes_a_weight: int = _LEAST_BYTES_A_WEIGHT,
    fix: str = "Use fewer hidden units (--hidden) or fewer columns.",
) -> None:
    if n_weights > MOST_WEIGHTS:
        raise ValueError(
            f"The model would have {n_weights:,} weights, and the limit is {MOST_WEIGHTS:,}. {fix}"
        )
    check_memory(int(n_weights) * bytes_a_weight, f"Training {n_weights:,} weights", fix)


def check_unpacked(n_bytes: int) -> None:
    if n_bytes > MOST_UNPACKED_BYTES:
        raise ValueError(
            f"it unpacks to more than the limit of {MOST_UNPACKED_BYTES:,} bytes. Split it, or "
            "keep the rows in an uncompressed text or .npy file, which may have any size."
        )


def check_declared(shape: tuple[int, ...], bytes_a_cell: int) -> None:
    """For an array that a file's header announces, however little the file holds."""
    check_columns(math.prod(shape[1:]))
    check_unpacked(n_bytes := math.prod(shape) * bytes_a_cell)
    check_memory(n_bytes, "The array", "Split it, or save it as .npy, which is read in blocks.")


@cache
def _machine_memory() -> int:
    return int(psutil.virtual_memory().total)
