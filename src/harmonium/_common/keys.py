"""Counter-based random numbers.

A draw is a pure function of (key, row, unit), and a key of (seed, purpose, step). Threads
therefore cannot change a draw, and a checkpoint needs no generator state.
"""

import hashlib
import zlib
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

LANES = 64
GOLDEN_64 = 0x9E3779B97F4A7C15
GOLDEN_32 = 0x9E3779B9
# Published multipliers: SplitMix64 (Steele, Lea and Flood) and triple32 (Wellons).
MIX_64 = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
MIX_32 = (0xED5AD4BB, 0xAC4C1B51, 0x31848BAB)
_LOW_64 = 2**64 - 1


class DeviceKey(NamedTuple):
    """The key `seeds ^ salt`, in a step that a device replays with new seeds each time."""

    seeds: Any  # on the device
    salt: int


# An array holds a key for each row, whose draws then ignore its position.
Key: TypeAlias = int | np.ndarray | DeviceKey
K = TypeVar("K", bound=Key)


def fold(key: K, label: int | str) -> K:
    """A new key, independent of `key` and of every other label's."""
    if isinstance(key, DeviceKey):
        return cast(K, DeviceKey(key.seeds, fold(key.salt, label)))
    # 63 bits, so that every back end can hold a key in a signed integer.
    return _scramble(key + _offset(label) & _LOW_64) >> 1


def fold_each(keys: int | np.ndarray, numbers: range) -> np.ndarray:
    """`fold` of each key with each number, which runs along a new last axis."""
    offsets = np.arange(numbers.start + 1, numbers.stop + 1, dtype=np.uint64) * GOLDEN_64
    return _scramble(np.asarray(keys, np.uint64)[..., None] + offsets) >> 1


def from_row(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Shift the keys, so that row 0 gets the draws of `rows`. They become signed integers."""
    return (keys.astype(np.uint64) + (rows.astype(np.uint64) << 32) * GOLDEN_64).astype(np.int64)


@lru_cache(256)
def _offset(label: int | str) -> int:
    counter = zlib.crc32(label.encode()) << 32 if isinstance(label, str) else label + 1
    return counter * GOLDEN_64 & _LOW_64


def row_keys(key: int, rows: np.ndarray) -> np.ndarray:
    """A key for each row, from its content, so that other rows cannot change its draws."""
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows + 0.0)
    return np.frombuffer(b"".join(digests), "<u8") ^ np.uint64(key)


def generator(key: Key) -> np.random.Generator:
    """A NumPy generator, for shuffles and other draws outside the hot loops."""
    return np.random.Generator(np.random.Philox(cast(int, key)))


def uniforms(key: Key, n_rows: int, n_units: int) -> np.ndarray:
    """The reference stream: float32 in (0, 1), shape (n_rows, n_units).

    Each run of 64 units gets a fresh 64-bit seed. Its two halves key a 32-bit hash of the lane
    number, which vector units compute several times faster than Philox.
    """
    if not isinstance(key, np.ndarray):
        key = cast(int, key) + (np.arange(n_rows, dtype=np.uint64) << 32) * GOLDEN_64
    runs = np.arange(-(-n_units // LANES), dtype=np.uint64)[:, None]
    seeds = _scramble(key[:, None, None] + runs * GOLDEN_64)
    lanes = np.arange(min(n_units, LANES), dtype=np.uint32)
    x = lanes * GOLDEN_32 + seeds.astype(np.uint32)
    x = (x ^ x >> 17) * MIX_32[0]
    x = (x ^ x >> 11) + (seeds >> 32).astype(np.uint32)
    x *= MIX_32[1]
    x = (x ^ x >> 15) * MIX_32[2]
    odd = (x >> 8 | 1).reshape(n_rows, -1)[:, :n_units]
    return odd.astype(np.float32) * np.float32(2.0**-24)


def _scramble(x: Any) -> Any:
    x = (x ^ x >> 30) * MIX_64[0] & _LOW_64
    x = (x ^ x >> 27) * MIX_64[1] & _LOW_64
    return x ^ x >> 31
