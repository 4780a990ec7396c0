"""Holding the variance of hidden units that learn their own precisions near 1.

Such a unit's scale can be traded for that of its weights at no cost in likelihood. Left free, it
would grow without end to escape a penalty on the weights.
"""

from harmonium._backends.protocol import Array
from harmonium._units.layer import Layer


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
