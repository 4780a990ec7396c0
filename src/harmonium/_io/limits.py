"""Sizes far above real use. Past them, work is refused before any memory is taken for it."""

MOST_COLUMNS = 5_000_000
MOST_CATEGORIES = 10_000  # in one column
MOST_WEIGHTS = 1_000_000_000  # in one model
MOST_UNPACKED_BYTES = 10_000_000_000
LONGEST_LINE = 200_000_000  # bytes


def check_columns(n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise ValueError(
            f"There are {n_columns:,} columns, and the limit is {MOST_COLUMNS:,}. Keep fewer, "
            "or check that rows and columns are not exchanged."
        )


def check_weights(n_weights: int) -> None:
    if n_weights > MOST_WEIGHTS:
        raise ValueError(
            f"The model would have {n_weights:,} weights, and the limit is {MOST_WEIGHTS:,}. "
            "Use fewer hidden units (--hidden) or fewer columns."
        )


def check_unpacked(n_bytes: int) -> None:
    if n_bytes > MOST_UNPACKED_BYTES:
        raise ValueError(
            f"it unpacks to more than the limit of {MOST_UNPACKED_BYTES:,} bytes. Split it, or "
            "keep the rows in an uncompressed text or .npy file, which may have any size."
        )
