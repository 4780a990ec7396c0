"""The convolutional RBM of Lee, Grosse, Ranganath and Ng (2009), on PyTorch's convolutions.

    E(v, h) = -Σ_k h[k]·(W[k] * v + c[k]) - b·v,    and + ½|v|² for Gaussian pixels

Each filter k has a map of hidden units, in square pools with at most one unit on: probabilistic
max pooling. Arrays have the shape (images, height, width, channels).
"""

from collections.abc import Callable
from functools import reduce
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional, grad

from harmonium._backends.torch.workers import Workers
from harmonium._machine import Parameters

_MOST_PATCH_CELLS = 2**26  # of one image, with every place's patch written out


class ConvolutionalMachine:
    def __init__(
        self, workers: Workers, parameters: Parameters, pool_size: int, is_gaussian: bool
    ) -> None:
        self._workers = workers
        filters, self._visible_bias, self._hidden_bias = map(workers.tensor, parameters[:3])
        self._filters, self._is_gaussian = _channels_first(filters), is_gaussian
        self._map_shape = np.subtract(self._visible_bias.shape[:2], filters.shape[1:3]) + 1
        self._side = min(pool_size, int(self._map_shape.max()))
        self._n_hidden = int(self._map_shape.prod()) * len(filters)

    def pooled(self, images: np.ndarray) -> np.ndarray:
        """The probability that each pool has a unit on."""
        return self._joined(
            lambda v, _: self._hidden_means(v).sum(2).sum(3).clamp(max=1), images, 0
        )

    def reconstruct(self, images: np.ndarray) -> np.ndarray:
        return self._joined(lambda v, _: self._visible_means(self._hidden_means(v)), images, 0)

    def gibbs(self, images: np.ndarray, n_steps: int, key: int) -> np.ndarray:
        def walk(visible: Tensor, random: torch.Generator) -> Tensor:
            for _ in range(n_steps):
                means = self._visible_means(self._draw(self._hidden_means(visible), random))
                noise = torch.empty_like(means)
                if self._is_gaussian:
                    visible = means + noise.normal_(generator=random)
                else:
                    visible = (noise.uniform_(generator=random) < means).to(means.dtype)
            return visible

        return self._joined(walk, images, key)

    def contrast(self, images: np.ndarray, weights: np.ndarray, key: int) -> list[np.ndarray]:
        """CD-1's gradient for each parameter, then each filter's mean activity in a pool."""

        def of_shard(rows: slice, random: torch.Generator) -> list[Tensor]:
            data, shares = self._workers.tensor(images[rows]), self._workers.tensor(weights[rows])
            hidden = self._hidden_means(data)
            reconstruction = self._visible_means(self._draw(hidden, random))
            if self._is_gaussian:
                reconstruction += (1 - self._coverage()) * (data - self._visible_bias)
            positive = self._statistics(data, hidden, shares)
            negative = self._statistics(reconstruction, self._hidden_means(reconstruction), shares)
            activity = positive[2] / (hidden.shape[1] * hidden.shape[3])
            return [*map(torch.sub, positive, negative), activity]

        shards = self._workers.map(of_shard, len(images), self._n_hidden, key)
        return [reduce(torch.add, each).cpu().numpy() for each in zip(*shards, strict=True)]

    def _coverage(self) -> Tensor:
        """How many places of a filter reach each pixel, as a share of the most that reach any.

        Few reach the rim, where large errors would draw the filters into their corners. So the data
        stands in for the missing share, much as in Norouzi et al. (2009).
        """
        down, across = (np.convolve([1] * n, [1] * self._filters.shape[2]) for n in self._map_shape)
        counts = np.outer(down, across)
        return self._workers.tensor(counts[:, :, None] / counts.max())

    def _statistics(self, visible: Tensor, hidden: Tensor, shares: Tensor) -> list[Tensor]:
        """The derivatives of minus the energy, summed over the images."""
        maps = self._unpooled(hidden) * shares[:, None, None, None]
        filters = grad.conv2d_weight(
            _channels_first(visible), self._filters.shape, _channels_first(maps)
        )
        pixels = (visible * shares[:, None, None, None]).sum(0)
        return [_channels_last(filters), pixels, maps.sum((0, 1, 2))]

    def _hidden_means(self, visible: Tensor) -> Tensor:
        """With the shape (images, pools down, side, pools across, side, filters)."""
        field = functional.conv2d(_channels_first(visible), self._filters, self._hidden_bias)
        side, (down, across) = self._side, (-self._map_shape % self._side).tolist()
        # The last pools may lack units.
        field = functional.pad(_channels_last(field), (0, 0, 0, across, 0, down), value=-torch.inf)
        pools = field.unflatten(2, (-1, side)).unflatten(1, (-1, side))
        largest = pools.amax(2, True).amax(4, True).clamp(min=0)
        # The floor keeps clear of denormal numbers.
        odds = (pools - largest).clamp_(min=-40).exp_()
        return odds.div_(odds.sum(2, True).sum(4, True) + (-largest).exp())

    def _draw(self, means: Tensor, random: torch.Generator) -> Tensor:
        left, states = torch.empty_like(means[:, :, 0, :, 0]), torch.empty_like(means)
        left.uniform_(generator=random)
        for down, across in product(range(self._side), repeat=2):
            own = means[:, :, down, :, across]
            states[:, :, down, :, across] = (left >= 0) & (left < own)
            left -= own
        return states

    def _visible_means(self, hidden: Tensor) -> Tensor:
        maps, filters = _channels_first(self._unpooled(hidden)), self._filters
        if filters.shape[1] > 3 or filters[0].numel() * self._map_shape.prod() > _MOST_PATCH_CELLS:
            inputs = functional.conv_transpose2d(maps, filters)
        else:  # with few channels, this is several times as fast
            patches = filters.flatten(1).T @ maps.flatten(2)
            inputs = functional.fold(patches, self._visible_bias.shape[:2], filters.shape[2:])
        field = _channels_last(inputs) + self._visible_bias
        return field if self._is_gaussian else field.sigmoid()

    def _unpooled(self, hidden: Tensor) -> Tensor:
        return hidden.flatten(3, 4).flatten(1, 2)[:, : self._map_shape[0], : self._map_shape[1]]

    def _joined(
        self, compute: Callable[[Tensor, torch.Generator], Tensor], images: np.ndarray, key: int
    ) -> np.ndarray:
        def of_shard(rows: slice, random: torch.Generator) -> Tensor:
            return compute(self._workers.tensor(images[rows]), random)

        parts = self._workers.map(of_shard, len(images), self._n_hidden, key)
        return torch.cat(parts).cpu().numpy()


def _channels_first(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2)


def _channels_last(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1)
