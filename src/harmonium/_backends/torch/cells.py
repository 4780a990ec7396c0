"""Sparse states on a device. Their sums have a fixed order, so a seed gives one result."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from harmonium._backends.torch.array import tensor_on


@dataclass(frozen=True)
class Cells:
    """The stored cells of a matrix, in order of row."""

    rows: Tensor
    columns: Tensor
    values: Tensor
    shape: tuple[int, int]

    @classmethod
    def of(cls, csr: Any, device: torch.device, dtype: Any) -> Self:
        rows = np.arange(csr.shape[0]).repeat(np.diff(csr.indptr))
        places = (tensor_on(device, x, np.int64) for x in (rows, csr.indices))
        return cls(next(places), next(places), tensor_on(device, csr.data, dtype), csr.shape)

    @classmethod
    def stacked(cls, parts: list["Cells"]) -> Self:
        starts = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
        return cls(
            torch.cat([part.rows + start for part, start in zip(parts, starts, strict=False)]),
            torch.cat([part.columns for part in parts]),
            torch.cat([part.values for part in parts]),
            (starts[-1], parts[0].shape[1]),
        )

    def transposed(self) -> "Cells":
        columns, order = self.columns.sort(stable=True)
        return Cells(columns, self.rows[order], self.values[order], self.shape[::-1])

    def times(self, matrix: Tensor) -> Tensor:
        starts = torch.searchsorted(self.rows, torch.arange(self.shape[0], device=matrix.device))
        shares = self.values.to(matrix.dtype)
        return embedding_bag(
            self.columns, matrix.contiguous(), starts, mode="sum", per_sample_weights=shares
        )

    def dense(self) -> Tensor:
        result = self.values.new_zeros(self.shape)
        result[self.rows, self.columns] = self.values
        return result
