"""Digests, by which a checkpoint knows its data and a cached log Z its weights."""

import hashlib
import json

import numpy as np


def digest_of_arrays(*arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"" if array is None else array.tobytes())
    return digest.hexdigest()


def digest_of_record(record: object) -> str:
    return hashlib.sha256(as_json(record).encode()).hexdigest()


def as_json(record: object) -> str:
    return json.dumps(record, default=lambda numbers: numbers.tolist())
