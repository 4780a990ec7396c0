"""Two constraints that continuous units need during training.

Z is finite if the *coupling*, the weights between continuous units over the roots of their
precisions, has no singular value of 1 or more. For Gaussian hidden units it is infinite otherwise.

A hidden unit that learns its precision can trade its scale for that of its weights at no cost in
likelihood. Its variance is held near 1, or it would grow to escape a penalty on the weights.
"""

import numpy as np

from harmonium._backends.protocol import Array, Moments, Phases, UpdateRule
from harmonium._common.keys import generator
from harmonium._machine import Machine, Parameters
from harmonium._training.optimizers import StateDict
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

_LIMIT = 0.98
_MOST_TRACKED = 16  # singular vectors


def coupling_norm(parameters: Parameters, layouts: tuple[Layout, Layout]) -> float:
    if not all(layout.continuous for layout in layouts):
        return 0.0
    visible = layouts[0].least_precision(parameters.of_visible)
    hidden = layouts[1].least_precision(parameters.of_hidden)
    coupling = parameters.weights[visible > 0] / np.sqrt(np.outer(visible[visible > 0], hidden))
    return float(np.linalg.norm(coupling.astype(np.float64), 2))


class CouplingLimit:
    """Tracks the largest singular values by one power iteration a step, and clips them."""

    def __init__(self, machine: Machine, state: StateDict) -> None:
        self._machine = machine
        n_continuous = sum(
            len(b.units) for b in machine.visible.layout.blocks if b.family.continuous
        )
        n_tracked = min(_MOST_TRACKED, n_continuous, machine.n_hidden)
        start = generator(0).standard_normal((n_tracked, machine.n_hidden))
        self._right = machine.backend.array(state.get("singular_vectors", start))

    def enforce(self) -> None:
        machine, backend, weights = self._machine, self._machine.backend, self._machine.weights
        root, hidden_root = (
            np.sqrt(x.layout.least_precision(x.values)) for x in (machine.visible, machine.hidden)
        )
        inverse_root = (root > 0) / (root + (root == 0))
        left = backend.project(self._right / hidden_root, weights.down, 0 * root) * inverse_root
        left = np.linalg.qr(np.asarray(left).T)[0].T
        images = backend.project(
            backend.array(left * inverse_root), weights.up, 0 * machine.hidden.bias
        )
        rotation, values, right = np.linalg.svd(
            np.asarray(images / hidden_root), full_matrices=False
        )
        self._right = backend.array(right)
        if values[0] > _LIMIT:
            visible = backend.array(np.einsum("kj,ku->ju", rotation, left) * root)
            phases = Phases(visible, self._right * hidden_root, np.minimum(_LIMIT - values, 0))
            backend.ascend(weights, Moments(None, None), UpdateRule(1.0), phases, None)

    def state_dict(self) -> StateDict:
        return {"singular_vectors": np.array(self._right)}


def pulls_to_unit_variance(
    hidden: Layer, means: Array, statistics: dict[str, Array], row_weights: Array
) -> dict[str, Array]:
    """To add to the gradient of each learnt precision. The data's rows have positive weights."""
    names = [name for name in hidden.learnt if hidden.layout.parameters[name].is_precision]
    if not names:
        return {}
    shares, average = row_weights.clip(min=0), hidden.backend.weighted_sum
    shares = shares / shares.sum()
    squares = {name: -2 * average(statistics[name], shares) for name in names}
    square = sum(squares.values())
    variance = square - average(means, shares) ** 2
    excess = 2 * (variance - 1) / (variance + 1)  # like its logarithm, but bounded
    return {name: excess * own / square / hidden.values[name] for name, own in squares.items()}
