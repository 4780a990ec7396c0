"""Optimisations that must prove themselves on the device at hand before they are trusted."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from harmonium._common import progress

_TOLERANCE = 2e-3  # of the largest value; 16-bit numbers may differ by half of that
# Rounding may tip a 16-bit draw that is on the edge, which in a categorical column changes two.
_FLIPPED_CELLS, _FLIPPED_SHARE = 2, 1e-4


def tensors_in(tree: Any) -> Iterator[Tensor]:
    if isinstance(tree, list | tuple):
        for branch in tree:
            yield from tensors_in(branch)
    elif isinstance(tensor := getattr(tree, "tensor", tree), Tensor):
        yield tensor


def agree(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    for ours, theirs in zip(found, expected, strict=True):
        if theirs.numel():
            ours, may_flip, theirs = ours.float(), theirs.dtype == torch.float16, theirs.float()
            limit = _TOLERANCE * theirs.nan_to_num().abs().max()
            wrong = ((ours - theirs).abs() > limit) | (ours.isnan() != theirs.isnan())
            if int(wrong.sum()) > may_flip * (_FLIPPED_CELLS + _FLIPPED_SHARE * theirs.numel()):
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


class Probation:
    """Kernels that each run once they have matched a plain function. If one fails, none runs."""

    def __init__(self) -> None:
        self._has_failed = False

    def checked(self, fast: Callable[..., None], plain: Callable[..., None]) -> Callable[..., None]:
        """Both read their positional arguments, and write those given by name."""
        passed: set[tuple] = set()

        def kernel(*read: Any, **written: Any) -> None:
            tensors = list(tensors_in([read, *written.values()]))
            # Other sizes may get other tiles, and so another compiled version.
            kind = tuple((x.shape, x.stride()) for x in tensors)
            with torch.cuda.device_of(tensors[0]):
                if not self._has_failed and kind not in passed:
                    with progress.compiling():
                        self._has_failed = not _passes(fast, plain, read, written)
                    passed.add(kind)
                (plain if self._has_failed else fast)(*read, **written)

        return kernel


def _passes(
    fast: Callable[..., None], plain: Callable[..., None], read: tuple, written: dict[str, Any]
) -> bool:
    def trial(function: Callable[..., None]) -> list[Tensor]:
        copies = {name: _copied(x) for name, x in written.items()}
        function(*read, **copies)
        return list(tensors_in(list(copies.values())))

    expected, fault = trial(plain), None
    try:
        if agree(trial(fast), expected):
            return True
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # a compiler can fail in any way
        fault = error
    fall_back(f"The Triton kernel {plain.__name__!r}", fault)
    return False


def _copied(tree: Any) -> Any:
    if isinstance(tree, Tensor):
        return tree.clone()
    return getattr(tree, "_make", tuple)(map(_copied, tree))
