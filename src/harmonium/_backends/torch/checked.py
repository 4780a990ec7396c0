"""Optimisations that must prove themselves on the device at hand before they are trusted."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

_TOLERANCE = 1e-3  # of the largest value
_FLIPPED_SHARE = 1e-4  # rounding may tip a draw that is on the edge


def agree(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    for ours, theirs in zip(found, expected, strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return False
        if theirs.is_floating_point() and theirs.numel():
            limit = _TOLERANCE * float(theirs.nan_to_num().abs().max())
            wrong = ~torch.isclose(ours, theirs, rtol=0, atol=limit, equal_nan=True)
            if int(wrong.sum()) > _FLIPPED_SHARE * theirs.numel():
                return False
    return True


def fall_back(name: str, error: Exception | None) -> None:
    first_line = str(error).strip().partition("\n")[0]
    fault = f"failed ({first_line})" if error else "gave another result than plain PyTorch"
    warnings.warn(
        f"{name} {fault}, so harmonium goes on without it: correctly, but more slowly. A newer "
        "PyTorch or driver may mend this.",
        RuntimeWarning,
        stacklevel=2,
    )


class Checked:
    """Runs `fast`, once it has matched `plain` on each new kind of arguments."""

    def __init__(self, name: str, fast: Callable[..., Any], plain: Callable[..., Any]) -> None:
        self._name, self._chosen, self._plain = name, fast, plain
        self._passed: set[tuple] = set()

    def __call__(self, *arguments: Any) -> Any:
        kind = tuple((x.dtype, x.ndim) if isinstance(x, Tensor) else x for x in arguments)
        if self._chosen is self._plain:
            return self._plain(*arguments)
        try:
            if kind in self._passed or agree(*self._trials(arguments)):
                self._passed.add(kind)
                return self._chosen(*arguments)
            fall_back(self._name, None)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # a compiler can fail in any way, and on any new shape
            fall_back(self._name, error)
        self._chosen = self._plain
        return self._plain(*arguments)

    def _trials(self, arguments: tuple) -> list[list[Tensor]]:
        """The results of each, and the copies of the arguments that it may have changed."""
        trials = []
        for function in self._chosen, self._plain:
            copies = [x.clone() if isinstance(x, Tensor) else x for x in arguments]
            results = function(*copies)
            results = results if isinstance(results, tuple) else (results,)
            trials.append([x for x in (*results, *copies) if isinstance(x, Tensor)])
        return trials
