"""A tensor that answers to NumPy's operators and functions, so that algorithms are written once.

What steps of training and sampling use runs on the device. Anything else gets a copy on the host,
and so gives a NumPy array.
"""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from torch import Tensor

_NAMES = ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")
_IN_NUMPY = {getattr(torch, name): np.dtype(name) for name in _NAMES}
_IN_TORCH = {dtype: name for name, dtype in _IN_NUMPY.items()}
_UFUNCS: dict[np.ufunc, Callable[..., Tensor]] = {
    np.equal: torch.eq,
    np.invert: torch.bitwise_not,
    np.power: torch.pow,
    np.vecdot: torch.linalg.vecdot,
    **{
        getattr(np, name): getattr(torch, name)
        for name in (
            *("add", "subtract", "multiply", "divide", "negative", "absolute", "square", "sqrt"),
            *("exp", "log", "maximum", "minimum", "less", "less_equal", "greater"),
            *("greater_equal", "not_equal", "isnan", "bitwise_and", "bitwise_or"),
        )
    },
}

transfers = count()  # between host and device; a step that makes one cannot be replayed


def torch_type(dtype: Any, device: torch.device) -> torch.dtype:
    if dtype == np.float64 and device.type == "mps":  # which has no float64
        return torch.float32
    return _IN_TORCH[np.dtype(dtype)]


def tensor_on(device: torch.device, values: Any, dtype: Any = None) -> Tensor:
    """A `DeviceArray` may be shared; anything else is copied."""
    if isinstance(values, DeviceArray):
        return values.tensor if dtype is None else values.tensor.to(torch_type(dtype, device))
    if np.isscalar(values):
        kind = torch_type(dtype or np.result_type(values), device)
        return torch.full((), np.asarray(values).item(), dtype=kind, device=device)
    next(transfers)
    copy = torch.from_numpy(np.array(values, dtype, order="C"))
    kind = torch_type(_IN_NUMPY[copy.dtype], device)
    return copy.to(device, kind, non_blocking=device.type == "cuda")


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def size(self) -> int:
        return self.tensor.numel()

    @property
    def dtype(self) -> np.dtype:
        return _IN_NUMPY[self.tensor.dtype]

    def __len__(self) -> int:
        return len(self.tensor)

    def __getitem__(self, index: Any) -> "DeviceArray":
        return DeviceArray(self.tensor[self._index(index)])

    def __setitem__(self, index: Any, values: Any) -> None:
        self.tensor[self._index(index)] = self._beside(values, self.dtype)

    def copy(self) -> "DeviceArray":
        return DeviceArray(self.tensor.clone())

    def astype(self, dtype: Any) -> "DeviceArray":
        return DeviceArray(self._beside(self, dtype)).copy()

    def reshape(self, *shape: Any) -> "DeviceArray":
        return DeviceArray(self.tensor.reshape(*shape))

    def take(self, positions: np.ndarray, axis: int) -> "DeviceArray":
        return DeviceArray(self.tensor.index_select(axis, self._beside(positions, np.int64)))

    def clip(self, min: float | None = None, max: float | None = None) -> "DeviceArray":
        return DeviceArray(self.tensor.clamp(min, max))

    def sum(self, axis: int | None = None, dtype: Any = None, out: None = None) -> "DeviceArray":
        return DeviceArray(self._beside(self, dtype).sum(axis))

    def max(self, axis: Any = ()) -> "DeviceArray":
        return DeviceArray(self.tensor.amax(axis))

    def min(self, axis: Any = ()) -> "DeviceArray":
        return DeviceArray(self.tensor.amin(axis))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        # A copy even on the CPU, so that tests there show what a GPU would do.
        next(transfers)
        return np.asarray(self.tensor.to("cpu", copy=True).numpy(), dtype)

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(_on_host(self), name)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = (), **options: Any
    ) -> Any:
        target = out[0] if out else None
        if method != "__call__" or options or ufunc not in _UFUNCS:
            result = getattr(ufunc, method)(*_on_host(operands), **_on_host(options))
        else:
            # NumPy's rules of promotion, in which Python's numbers have no say.
            kinds = (type(x) if type(x) in (int, float) else x.dtype for x in operands)
            dtypes = ufunc.resolve_dtypes((*kinds, None))
            result = DeviceArray(_UFUNCS[ufunc](*map(self._beside, operands, dtypes)))
        if target is None:
            return result
        target[...] = result
        return target

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        on_device = getattr(self, f"_np_{function.__name__}", None)
        if on_device is None or options:
            return function(*_on_host(arguments), **_on_host(options))
        return DeviceArray(on_device(*arguments))

    def _np_where(self, condition: Any, *choices: Any) -> Tensor:
        dtype = np.result_type(*(getattr(x, "dtype", x) for x in choices))
        return torch.where(self._beside(condition), *(self._beside(x, dtype) for x in choices))

    def _np_concatenate(self, parts: Any, axis: int = 0) -> Tensor:
        return torch.cat(list(map(self._beside, parts)), axis)

    def _np_hstack(self, parts: Any) -> Tensor:
        return self._np_concatenate(parts, -1)

    def _np_broadcast_to(self, _: Any, shape: Any) -> Tensor:
        return self.tensor.expand(shape)

    def _np_reshape(self, _: Any, shape: Any) -> Tensor:
        return self.tensor.reshape(shape)

    def _np_empty_like(self, _: Any) -> Tensor:
        return torch.empty_like(self.tensor)

    def _beside(self, values: Any, dtype: Any = None) -> Tensor:
        return tensor_on(self.tensor.device, values, dtype)

    def _index(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return tuple(map(self._index, index))
        return self._beside(index) if isinstance(index, np.ndarray | DeviceArray) else index


def _on_host(tree: Any) -> Any:
    """Read-only, as a write to a copy would be lost."""
    if isinstance(tree, list | tuple):
        return [*map(_on_host, tree)] if isinstance(tree, list) else tuple(map(_on_host, tree))
    if isinstance(tree, dict):
        return {name: _on_host(value) for name, value in tree.items()}
    if not isinstance(tree, DeviceArray):
        return tree
    copy = np.asarray(tree)
    copy.flags.writeable = False
    return copy
