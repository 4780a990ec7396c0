"""Evening out the spectrum and the local contrast of photographs.

Their filters would otherwise learn only brightness, and fire only at the strongest edges.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft, ndimage

from harmonium._common.linalg import blas_threads
from harmonium._io.model_file import Record

_FLOOR = 0.1  # of the mean variance; added to each frequency's, so that noise stays faint
# In standard deviations of a visible unit: of whitened images, and the most after normalisation.
_CONTRAST, _MOST_CONTRAST = 10.0, 2.2
_STORED = "means", "colours", "gains", "damping", "radius"


@dataclass(frozen=True)
class Whitening:
    """ZCA for images that are alike everywhere: a gain for each cosine and colour.

    Divisive normalisation follows: x / sqrt(1 + damping * the mean of x² around it).
    """

    means: np.ndarray  # of each channel
    colours: np.ndarray  # the channels' principal directions
    gains: np.ndarray  # height x width x colours
    damping: float = _MOST_CONTRAST**-2
    radius: float = 2.0  # of the Gaussian window of that mean, in pixels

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
        return np.divide(*self._white_and_contrast(images))

    def undo(self, results: np.ndarray, images: np.ndarray) -> np.ndarray:
        """Filters see no local contrast or mean colour, so `results` get those of `images`."""
        white, contrast = self._white_and_contrast(images)
        results = results * contrast
        results += (white - results).mean(axis=(1, 2), keepdims=True)
        return self._images(self._spectra(results) / self.gains) + self.means

    def _white_and_contrast(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        white = self._images(self._spectra(images - self.means) * self.gains)
        power = np.square(white).mean(axis=3, keepdims=True)
        power = ndimage.gaussian_filter(power, self.radius, axes=(1, 2))
        return white, np.sqrt(1 + self.damping * power)

    def _spectra(self, images: np.ndarray) -> np.ndarray:
        return fft.dctn(np.einsum("nyxc,cd->nyxd", images, self.colours), axes=(1, 2), norm="ortho")

    def _images(self, spectra: np.ndarray) -> np.ndarray:
        return np.einsum(
            "nyxd,cd->nyxc", fft.idctn(spectra, axes=(1, 2), norm="ortho"), self.colours
        )

    def record(self) -> Record:
        return {name: getattr(self, name) for name in _STORED}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(**{name: record[name] for name in _STORED})
