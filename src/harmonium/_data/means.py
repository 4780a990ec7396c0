"""The means of missing cells, in the user's units."""

import numpy as np

from harmonium._backends.protocol import States
from harmonium._baselines.gaussian import JointGaussian
from harmonium._data.encoding import Encoding
from harmonium._likelihood.completions import Completions
from harmonium._machine import Machine
from harmonium._models.inference import Inference
from harmonium._rows import Rows


def completed(
    rows: Rows,
    inference: Inference[Machine],
    encoding: Encoding,
    linear: JointGaussian | None = None,
) -> np.ndarray:
    """Decoded rows. With `linear`, a Gaussian cell is a blend of both models' answers."""
    if not (rows.has_missing and (encoding.warp or linear)):
        return encoding.decode(inference.filled(rows))
    means, variances = _moments(rows, inference, encoding)
    if linear:
        is_gaussian, starts = encoding.layout.families == "gaussian", encoding.layout.edges[:-1]
        for block in inference.blocks(rows):
            guesses, theirs = linear.predict(rows.read_dense(block, np.float64))
            # The models' errors are much alike, so the surer one gets more than by precision.
            own, theirs = variances[block] ** 2, theirs[:, starts] ** 2
            share = np.divide(own, own + theirs, np.zeros_like(theirs), where=theirs > 0)
            means[block] += is_gaussian * share * (encoding.decode(guesses) - means[block])
    return means


def _moments(rows: Rows, inference: Inference[Machine], encoding: Encoding) -> list[np.ndarray]:
    """Each cell's decoded mean, and the variance of its unit."""
    starts, warped = encoding.layout.edges[:-1], encoding.warp.columns

    def of_whole(machine: Machine, states: States) -> np.ndarray:
        values = encoding.decode(np.array(machine.visible.dense(states)))
        return np.hstack([values, np.zeros_like(values)])

    def of_draws(found: Completions, results: np.ndarray) -> np.ndarray:
        means, centres = encoding.decode(found.means.copy()), found.mean(found.values)
        variances = (found.mean(found.values.astype(np.float64) ** 2) - centres**2)[:, starts]
        # A warp moves the mean. The draws show how far, with less noise than they show where it is.
        means[:, warped] += found.mean(results)[:, warped] - encoding.decode(centres)[:, warped]
        return np.hstack([encoding.bounded(means), variances])

    return np.hsplit(inference.map(rows, of_whole, of_draws), 2)
