"""Evening out the spectrum of photographs, whose filters would otherwise learn only brightness."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft, ndimage

from harmonium._common.linalg import blas_threads
from harmonium._io.model_file import Record

_FLOOR = 0.1  # of the mean variance; added to each frequency's, so that noise stays faint
_CONTRAST = 1.5  # of whitened images, in standard deviations of a visible unit


@dataclass(frozen=True)
class Whitening:
    """ZCA for images that are alike everywhere: a gain for each cosine and colour."""

    means: np.ndarray  # of each channel
    colours: np.ndarray  # the channels' principal directions
    gains: np.ndarray  # height x width x colours

    @classmethod
    def of(cls, images: np.ndarray) -> Self:
        means = images.mean(axis=(0, 1, 2), dtype=np.float64).astype(np.float32)
        pixels = (images - means).reshape(-1, len(means))
        with blas_threads(1):
            plain = cls(means, np.linalg.eigh(pixels.T @ pixels)[1], np.ones(images.shape[1:]))
        power = ndimage.uniform_filter(
            np.square(plain._spectra(images - means)).mean(axis=0), (3, 3, 1)
        )
        gains = (power + _FLOOR * (power.mean() or 1)) ** -0.5
        gains *= _CONTRAST / (np.sqrt(np.mean(power * gains**2)) or 1)
        return replace(plain, gains=gains.astype(np.float32))

    def apply(self, images: np.ndarray) -> np.ndarray:
        return self._images(self._spectra(images - self.means) * self.gains)

    def undo(self, images: np.ndarray) -> np.ndarray:
        return self._images(self._spectra(images) / self.gains) + self.means

    def _spectra(self, images: np.ndarray) -> np.ndarray:
        return fft.dctn(np.einsum("nyxc,cd->nyxd", images, self.colours), axes=(1, 2), norm="ortho")

    def _images(self, spectra: np.ndarray) -> np.ndarray:
        return np.einsum(
            "nyxd,cd->nyxc", fft.idctn(spectra, axes=(1, 2), norm="ortho"), self.colours
        )

    def record(self) -> Record:
        return {"means": self.means, "colours": self.colours, "gains": self.gains}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["means"], record["colours"], record["gains"])
