"""Drawing the missing cells of rows under a full covariance.

Given the hidden units, a row's missing numbers are jointly Gaussian, so they are drawn together.
A chain starts at a *donor*: the field that one of the model's own hidden states puts on the visible
layer. Chains may stay in their donors' modes, and importance weights then set the modes' shares.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from harmonium._backends.protocol import Array
from harmonium._common.keys import Key, fold, uniforms
from harmonium._machine import Machine
from harmonium._units.gaussian import Covariance


class CorrelatedGaps:
    """Fields and states have the shape (rows, chains, units), and are on the host."""

    def __init__(self, machine: Machine, covariance: Covariance, values: np.ndarray) -> None:
        self._machine, layout = machine, machine.visible.layout
        self._plain = replace(machine.visible, covariance=None)
        free, units = np.isnan(values), layout.units_of("gaussian")
        self._held = np.where(free, 0, values).astype(np.float64)[:, None]
        self._pull = np.zeros_like(self._held)  # of the observed numbers on the missing ones
        self._pull[:, 0, units] = -self._held[:, 0, units] @ covariance.precision

        # Each row's `roots.T @ roots` is the covariance of its missing numbers.
        counts = free[:, units].sum(axis=1)
        self._roots = np.zeros((len(values), max(counts.max(), 1), layout.width))
        self._first = units[: self._roots.shape[1]]
        self._log_volumes = counts * np.log(2 * np.pi) / 2
        for count in np.unique(counts[counts > 0]).tolist():
            rows = np.flatnonzero(counts == count)
            own = free[rows][:, units].nonzero()[1].reshape(-1, 1, count)
            roots = np.linalg.inv(np.linalg.cholesky(covariance.precision[own.mT, own]))
            self._roots[rows[:, None, None], np.arange(count)[:, None], units[own]] = roots
            self._log_volumes[rows] += np.log(np.linalg.diagonal(roots)).sum(axis=1)

        free[:, units] = False
        self._free_discrete = free[:, None]
        n_values = np.where(free[:, layout.edges[:-1]], layout.n_values, 1)
        self._log_volumes += np.log(n_values).sum(axis=1)

    def start(self, donors: np.ndarray, n_chains: int, key: Key) -> np.ndarray:
        """Fields, of donors drawn without replacement by the likelihood of the observed cells."""
        layer, n_rows = self._machine.visible, len(self._held)
        of_whole = np.asarray(layer.log_normalizer(layer.backend.array(donors)))
        scores = self._log_normalizers(donors[None]) - of_whole
        scores -= np.log(-np.log(uniforms(key, n_rows, len(donors))))
        return donors[np.argsort(-scores)[:, np.arange(n_chains) % len(donors)]]

    def draw(self, fields: np.ndarray, key: Key) -> np.ndarray:
        drawn = self._plain.draw(self._plain_fields(fields), key)
        return self._merged(np.asarray(drawn).reshape(fields.shape))

    def mean(self, fields: np.ndarray) -> np.ndarray:
        means = self._plain.mean(self._plain_fields(fields))
        return self._merged(np.asarray(means).reshape(fields.shape))

    def step(self, fields: np.ndarray, key: Key) -> np.ndarray:
        """Down to the missing cells and up again. Gives the new hidden states' fields."""
        machine, states = self._machine, self._sent(self.draw(fields, fold(key, "down")))
        hidden = machine.sample_h_from_v(states, fold(key, "up"))
        return np.asarray(machine.visible_field(hidden)).reshape(fields.shape)

    def log_weights(self, states: np.ndarray, fields: np.ndarray) -> np.ndarray:
        """`exp(-F)` of states drawn from `fields`, over their density under all of a row's fields.

        Its mean is an unbiased estimate of the integral over the missing cells (Cappé et al. 2004).
        """
        machine = self._machine
        of_hidden = machine.hidden.log_normalizer(machine.hidden_field(self._sent(states)))
        ours = np.asarray(of_hidden).reshape(len(states), -1)
        ours += states @ np.asarray(machine.visible.bias)
        theirs = logsumexp(states @ fields.mT - self._log_normalizers(fields)[:, None], axis=2)
        return ours - theirs + np.log(fields.shape[1])

    def _log_normalizers(self, fields: np.ndarray) -> np.ndarray:
        """The log of the integral of `exp(field · v - x'Λx / 2)` over the missing cells."""
        own = self._plain_fields(fields)
        gains = np.asarray(
            self._plain.log_normalizer(own) - self._plain.log_normalizer(0 * own[:1])
        )
        of_held = np.vecdot(self._held, fields + self._pull / 2)
        return of_held + gains.reshape(of_held.shape) + self._log_volumes[:, None]

    def _plain_fields(self, fields: np.ndarray) -> Array:
        """A row's first Gaussian units stand for its missing numbers, whitened. Others get 0."""
        own = (self._free_discrete * fields).astype(np.float64)
        own[..., self._first] = (fields + self._pull) @ self._roots.mT
        return self._sent(own)

    def _merged(self, plain: np.ndarray) -> np.ndarray:
        return self._held + self._free_discrete * plain + plain[..., self._first] @ self._roots

    def _sent(self, values: np.ndarray) -> Array:
        return self._machine.backend.array(values.reshape(-1, values.shape[-1]))
