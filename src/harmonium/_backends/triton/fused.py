"""Many updates of persistent contrastive divergence in one graph.

Their batches, keys and rates lie on the device. Each update has a *slab* of visible states: the
chains' samples, then its batch, whose hidden means are so found in one launch. A batch that is
shorter than its slab leaves rows of no weight.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.protocol import FusedState, States, Updates
from harmonium._backends.torch.array import DeviceArray, tensor_on
from harmonium._backends.triton.layout import Rule
from harmonium._common.keys import Key, from_row

_MOST_LAUNCHES = 512  # in a graph; more take longer to record, and save nothing
_MOST_STAGED = 2**25  # cells
_BY_RULE = [0, 3, 1, 2, 4, 5]  # the fields of an `UpdateRule`, in the order of a `Rule`


class FusedUpdates:
    """See `FusedSteps`."""

    def __init__(self, backend: Any, trained: FusedState) -> None:
        self._backend, self._state, self._short = backend, trained, trained.weights.up.short
        parameters = trained.weights.up, *trained.biases
        self._weights, *self._biases = map(backend.trained, parameters, trained.moments)
        self._none = self._weights.values.new_empty(0)
        self._offsets = tuple(x.tensor for x in trained.offsets or ()) or (self._none,) * 2
        self._slabs = self._short.new_empty(0, 0, 0)

    def __call__(self, chains: States, updates: Updates) -> States:
        edges, sizes, n_chains = updates.edges, np.diff(updates.edges), len(chains)
        self._make_room(n_chains, int(sizes.max()), updates.keys.shape[1])
        self._chains.copy_(chains.tensor)
        # In the composed step the chains follow the batch, and here they keep those random numbers.
        keys = np.column_stack([updates.keys[:, :-1], from_row(updates.keys[:, -1], sizes)])
        row_weights = updates.row_weights[edges[:-1]]
        table = np.column_stack([updates.rules[:, _BY_RULE], sizes, row_weights])
        start = 0
        while start < len(sizes):
            # Powers of two, so that a few graphs serve for any number of updates.
            count = min(len(self._slabs), 1 << (len(sizes) - start).bit_length() - 1)
            self._stage(updates.data.tensor, edges[start : start + count + 1])
            self._repeated(
                table[start : start + count], keys[start : start + count].ravel().tolist()
            )
            start += count
        chains.tensor.copy_(self._chains)
        return DeviceArray(self._slabs[count - 1, :n_chains].clone())

    def _make_room(self, n_chains: int, n_data: int, n_half_steps: int) -> None:
        """For batches of this size. That of a run's batches differs by one at most."""
        height, (width, hidden_width) = n_chains + -(-n_data // 16) * 16, self._short.shape
        if height <= self._slabs.shape[1]:
            return
        most = min(_MOST_LAUNCHES // (n_half_steps + 3), _MOST_STAGED // (height * width))
        self._slabs = self._short.new_zeros(1 << max(most, 1).bit_length() - 1, height, width)
        self._chains = self._short.new_empty(n_chains, hidden_width)
        changed = self._weights, self._short, self._biases, self._offsets, self._chains, self._slabs
        self._repeated = self._backend.repeat(self._update_each, lambda: changed)

    def _stage(self, data: Tensor, edges: np.ndarray) -> None:
        sizes, n_chains, (_, height, width) = np.diff(edges), len(self._chains), self._slabs.shape
        rows = data[edges[0] : edges[-1]]
        if (sizes == sizes[0]).all():
            places = self._slabs[: len(sizes), n_chains : n_chains + sizes[0]]
            places.copy_(rows.view(places.shape))
            return
        moves = np.arange(len(sizes)) * height + n_chains - edges[:-1]
        places = tensor_on(data.device, np.arange(edges[0], edges[-1]) + moves.repeat(sizes))
        self._slabs.view(-1, width).index_copy_(0, places, rows)

    def _update_each(self, table: DeviceArray, keys: list[Key]) -> tuple[()]:
        numbers, n_chains = table.tensor, len(self._chains)
        # Relative to that of a row of data, so that the pulls suit 16 bits.
        sizes, rows = numbers[:, -2:-1], torch.arange(self._slabs.shape[1], device=numbers.device)
        row_weights = torch.where(rows < n_chains, -sizes / n_chains, rows < n_chains + sizes)
        n_keys = len(keys) // len(table)
        for index, own in enumerate(numbers):
            rule, own_keys = Rule(own[0], own[1], own[2:6]), keys[index * n_keys :][:n_keys]
            self._update(self._slabs[index], row_weights[index], own[-1], rule, own_keys)
        return ()

    def _update(
        self, slab: Tensor, row_weights: Tensor, scale: Tensor, rule: Rule, keys: list[Key]
    ) -> None:
        backend, short, chains = self._backend, self._short, self._chains
        biases, samples = tuple(x.values for x in self._biases), slab[: len(chains)]
        for turn, key in enumerate(keys[:-1]):
            if turn % 2:
                backend.respond(samples, short, biases[1], key, drawn=chains)
            elif self._state.groups is None:
                backend.respond(chains, short.T, biases[0], key, drawn=samples)
            else:
                field = biases[0].new_empty(len(chains), len(biases[0]))
                backend.respond(chains, short.T, biases[0], key, field=field)
                backend.choose(field, self._state.groups, key, samples)
        pulls = short.new_empty(len(slab), short.shape[1])
        backend.respond(slab, short, biases[1], keys[-1], row_weights, pulls=pulls, drawn=chains)

        sums, kernels = tuple(map(torch.empty_like, biases)), backend.kernels
        kernels.move_biases(
            *(slab, pulls, row_weights, scale, rule, self._state.offset_decay),
            biases=self._biases,
            activity=self._offsets[1],
            sums=sums,
        )
        kernels.move_weights(
            *(slab, pulls, scale, rule, self._offsets, sums),
            weights=self._weights,
            short=short,
            biases=biases,
        )
