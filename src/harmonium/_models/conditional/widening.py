"""How wide a forecast's errors are drawn. The scale of one step says too little about many."""

from typing import NamedTuple, Self

import numpy as np

from harmonium._baselines.autoregression import Autoregression
from harmonium._io.model_file import Record
from harmonium._training.windows import Windows

_N_RECENT, _FADING = 30, 0.9  # the latest errors; each one's weight, over that of the next
_USUAL_WEIGHT = 10  # about that of all the recent errors together


class Widening(NamedTuple):
    """Of each Gaussian unit's scale. Calm and stormy spells last, so the latest errors count."""

    factors: np.ndarray
    usual_errors: np.ndarray  # the mean absolute residual in training

    def after(self, line: Autoregression, windows: Windows, origins: np.ndarray) -> np.ndarray:
        """Origins x Gaussian units."""
        if not len(windows):
            return self.factors[None]
        back = np.arange(_N_RECENT)
        errors = line.residuals(windows, (origins[:, None] - back).clip(0).ravel()).errors
        sizes = np.abs(errors / self.usual_errors).reshape(len(origins), _N_RECENT, -1)
        # A series' first frame has no past to predict it from.
        fading = _FADING**back * (back < windows.ages[origins, None])
        weights = fading[..., None] * ~sizes.mask
        total = _USUAL_WEIGHT + (weights * sizes.filled(0)).sum(axis=1)
        return self.factors * total / (_USUAL_WEIGHT + weights.sum(axis=1))

    def record(self) -> Record:
        return {"factors": self.factors, "usual_errors": self.usual_errors}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["factors"], record["usual_errors"])
