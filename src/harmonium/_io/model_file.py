"""The model file: safetensors, with a JSON record and a checksum in its metadata.

A record is a tree of dicts and lists. Its arrays are stored as tensors, each named after its first
place in the tree. Nothing is pickled, and nothing is imported by name. A header holds only 100 MB,
so a record with long lists, such as IDs or words, is itself stored as a tensor of bytes.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from harmonium._io.atomic import replacing
from harmonium._io.migration import migrated

FORMAT_VERSION = 3
Record = dict[str, Any]

_TENSOR, _RECORD = "$tensor", "$record"
_LONGEST_IN_HEADER = 2**16  # characters


def write_record(path: str | os.PathLike[str], record: Record) -> None:
    found: dict[int, tuple[str, np.ndarray]] = {}
    text = json.dumps(_without_arrays(record, "", found))
    tensors = {place: np.asarray(array, order="C") for place, array in found.values()}
    metadata = {"harmonium_format": str(FORMAT_VERSION), "sha256": _checksum(text, tensors)}
    if len(text) <= _LONGEST_IN_HEADER:
        metadata["record"] = text
    else:
        tensors[_RECORD] = np.frombuffer(text.encode(), np.uint8)
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors, metadata))


def read_record(path: str | os.PathLike[str]) -> Record:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no model file at {path}. Check the path.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata.get("harmonium_format", ""))
            tensors = {name: np.array(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise ValueError(
            f"{path} is damaged or is not a model file. Give a file that `save` or "
            "`harmonium train` wrote, or restore this one from a copy."
        ) from error
    text = metadata.get("record", "")
    if _RECORD in tensors:
        text = tensors.pop(_RECORD).tobytes().decode(errors="replace")
    if metadata.get("sha256") != _checksum(text, tensors):
        raise ValueError(f"{path} is damaged: its checksum is wrong. Restore it from a copy.")
    record = json.loads(text, object_hook=lambda n: tensors[n[_TENSOR]] if _TENSOR in n else n)
    return migrated(record, int(metadata["harmonium_format"]))


def _check_version(path: str | os.PathLike[str], version: str) -> None:
    if not version.isdecimal():
        raise ValueError(f"{path} is damaged or is not a harmonium model. Check the path.")
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, which is newer than this harmonium reads "
            f"({FORMAT_VERSION}). Upgrade harmonium."
        )


def _without_arrays(node: Any, place: str, found: dict[int, tuple[str, np.ndarray]]) -> Any:
    """Adds each array to `found`, by its identity, so that one in two places is stored once."""
    if isinstance(node, np.ndarray):
        return {_TENSOR: found.setdefault(id(node), (place, node))[0]}
    if isinstance(node, dict):
        return {name: _without_arrays(x, f"{place}/{name}", found) for name, x in node.items()}
    if isinstance(node, list | tuple):
        return [_without_arrays(x, f"{place}/{i}", found) for i, x in enumerate(node)]
    return node.item() if isinstance(node, np.generic) else node


def _checksum(text: str, tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.str} {list(tensor.shape)}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
