"""A tensor that answers to NumPy's operators and functions, so that algorithms are written once.

All of it runs on the device, and what it lacks is a TypeError. Only a conversion, such as
`np.asarray` or `float`, brings values to the host.
"""

import threading
from collections.abc import Callable, Iterator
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
            *("greater_equal", "not_equal", "isnan", "bitwise_and", "bitwise_or", "logaddexp"),
        )
    },
}


class _Traffic(threading.local):
    """Between the host and the device."""

    n_reads = 0
    # In a step that is to be replayed, the host's arrays are constants, which are sent only once.
    constants: dict[tuple, Tensor] | None = None
    is_recording = False


traffic = _Traffic()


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
    values = np.asarray(values, dtype)
    if traffic.constants is None:
        return _sent(values, device)
    if (name := (values.dtype, values.shape, values.tobytes())) not in traffic.constants:
        if traffic.is_recording:
            raise ValueError("an array of the host's changed between two calls of a step")
        traffic.constants[name] = _sent(values, device)
    return traffic.constants[name].clone()


def staged(values: np.ndarray, device: torch.device) -> Tensor:
    """A copy on the host, which can go to a GPU without the host waiting for it."""
    kind = torch_type(values.dtype, device)
    copy = torch.empty(values.shape, dtype=kind, device="cpu", pin_memory=device.type == "cuda")
    copy.numpy()[...] = values
    return copy


def _sent(values: np.ndarray, device: torch.device) -> Tensor:
    return staged(values, device).to(device, non_blocking=device.type == "cuda")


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

    @property
    def T(self) -> "DeviceArray":
        return DeviceArray(self.tensor.T)

    def __len__(self) -> int:
        return len(self.tensor)

    def __iter__(self) -> Iterator["DeviceArray"]:
        return map(DeviceArray, self.tensor)

    def __getitem__(self, index: Any) -> "DeviceArray":
        return DeviceArray(self.tensor[self._index(index)])

    def __setitem__(self, index: Any, values: Any) -> None:
        self.tensor[self._index(index)] = self._beside(values, self.dtype)

    def copy(self) -> "DeviceArray":
        return DeviceArray(self.tensor.clone(memory_format=torch.contiguous_format))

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

    def mean(self, axis: int | None = None) -> "DeviceArray":
        return DeviceArray(self.tensor.mean(axis))

    def any(self, axis: int | None = None) -> "DeviceArray":
        return DeviceArray(self.tensor.any(axis))

    def argmax(self, axis: int) -> "DeviceArray":
        return DeviceArray(self.tensor.argmax(axis))

    def round(self) -> "DeviceArray":
        return DeviceArray(self.tensor.round())

    def max(self, axis: Any = ()) -> "DeviceArray":
        return DeviceArray(self.tensor.amax(axis))

    def min(self, axis: Any = ()) -> "DeviceArray":
        return DeviceArray(self.tensor.amin(axis))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        # A copy even on the CPU, so that tests there show what a GPU would do.
        traffic.n_reads += 1
        return np.asarray(self.tensor.to("cpu", copy=True).numpy(), dtype)

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = (), **options: Any
    ) -> Any:
        is_ours = all(isinstance(target, DeviceArray) for target in out)
        if method != "__call__" or options or ufunc not in _UFUNCS or not is_ours:
            return NotImplemented
        # NumPy's rules of promotion, in which Python's numbers have no say.
        kinds = (type(x) if type(x) in (int, float) else x.dtype for x in operands)
        dtypes = ufunc.resolve_dtypes((*kinds, None))
        tensors = list(map(self._beside, operands, dtypes))
        if not out:
            return DeviceArray(_UFUNCS[ufunc](*tensors))
        _UFUNCS[ufunc](*tensors, out=out[0].tensor)
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        on_device = getattr(self, f"_np_{function.__name__}", None)
        return DeviceArray(on_device(*arguments, **options)) if on_device else NotImplemented

    def _np_where(self, condition: Any, *choices: Any) -> Tensor:
        dtype = np.result_type(*(getattr(x, "dtype", x) for x in choices))
        return torch.where(self._beside(condition), *(self._beside(x, dtype) for x in choices))

    def _np_concatenate(self, parts: Any, axis: int = 0) -> Tensor:
        return torch.cat(list(map(self._beside, parts)), axis)

    def _np_stack(self, parts: Any, axis: int = 0) -> Tensor:
        return torch.stack(list(map(self._beside, parts)), axis)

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
