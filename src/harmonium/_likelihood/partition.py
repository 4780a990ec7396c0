"""The record of a partition function."""

from typing import NamedTuple


class LogPartition(NamedTuple):
    """The log of the partition function Z, and how far to trust it.

    Attributes
    ----------
    value : float
        log Z, in nats.
    std_error : float
        Its standard error; 0 when exact.
    method : {"exact", "ais"}
    effective_sample_size : float
        How many of the AIS chains count; infinite when exact.
    """

    value: float
    std_error: float
    method: str
    effective_sample_size: float
