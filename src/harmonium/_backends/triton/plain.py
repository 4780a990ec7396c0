"""What each kernel does, in plain PyTorch: the reference at first use, and the way on if one fails.

Positional arguments are only read, and those given by name are written. Of those, one that is not
wanted is an empty tensor.
"""

import torch
from torch import Tensor

from harmonium._backends.torch import functions
from harmonium._backends.triton.layout import Rule, Stream, Trained


def half_step(
    states: Tensor,
    matrix: Tensor,
    bias: Tensor,
    stream: Stream,
    row_weights: Tensor,
    *,
    field: Tensor,
    means: Tensor,
    pulls: Tensor,
    drawn: Tensor,
) -> None:
    """`pulls` are the means times the rows' weights. `drawn` may be for the first rows only."""
    inputs = (states.float() @ matrix.float())[:, : len(bias)] + bias
    if len(field):
        field.copy_(inputs)
    if len(means):
        means.copy_(inputs.sigmoid())
    if len(pulls):
        _fill(pulls, row_weights[:, None] * inputs.sigmoid())
    if len(drawn):
        draw(inputs[: len(drawn)], stream.seeds.new_empty(0), stream, drawn=drawn)


def noise(stream: Stream, *, values: Tensor) -> None:
    values.copy_(functions.uniforms(*stream, *values.shape))


def draw(source: Tensor, picks: Tensor, stream: Stream, *, drawn: Tensor) -> None:
    """From the probabilities in some rows of `source`. With no `picks`, `source` is a field."""
    chances = source[picks] if len(picks) else source.sigmoid()
    _fill(drawn, functions.uniforms(*stream, *chances.shape) < chances)


def draw_categories(
    field: Tensor, edges: Tensor, largest: int, stream: Stream, *, drawn: Tensor
) -> None:
    """One unit in each group, by its softmax. The padding of `drawn` must be zero already."""
    means = functions.by_group(field, edges, largest, -torch.inf).softmax(2)
    chosen = functions.choose(means, edges, functions.uniforms(*stream, *means.shape[:2]))
    drawn.zero_().scatter_(1, chosen, 1)


def dot(states: Tensor, vector: Tensor, *, sums: Tensor) -> None:
    sums.copy_(states[:, : len(vector)].double() @ vector.double())


def softplus_sum(field: Tensor, *, sums: Tensor) -> None:
    sums.copy_(functions.softplus(field).sum(1, dtype=torch.float64))


def update(gradient: Tensor, rule: Rule, *, trained: Trained, step: Tensor) -> None:
    step.copy_(_update(gradient, rule, trained))


def move_biases(
    visible: Tensor,
    pulls: Tensor,
    row_weights: Tensor,
    scale: Tensor,
    rule: Rule,
    decay: float,
    *,
    biases: tuple[Trained, Trained],
    activity: Tensor,
    sums: tuple[Tensor, Tensor],
) -> None:
    """Along `sums`, which are the weighted sums over the rows, times `scale`. No penalty applies.

    `activity` is a running mean of the hidden means of the data, whose rows have positive weights.
    """
    hidden = pulls[:, : len(sums[1])].float()
    sums[0].copy_(scale * (row_weights @ visible[:, : len(sums[0])].float()))
    sums[1].copy_(scale * hidden.sum(0))
    if len(activity):
        of_data = (row_weights > 0).float() @ hidden / row_weights.clamp(min=0).sum()
        activity.lerp_(of_data, 1 - decay)
    free = rule._replace(constants=torch.nn.functional.pad(rule.constants[:2], (0, 2)))
    for trained, gradient in zip(biases, sums, strict=True):
        _update(gradient, free, trained)


def move_weights(
    visible: Tensor,
    pulls: Tensor,
    scale: Tensor,
    rule: Rule,
    offsets: tuple[Tensor, Tensor],
    sums: tuple[Tensor, Tensor],
    *,
    weights: Trained,
    short: Tensor,
    biases: tuple[Tensor, Tensor],
) -> None:
    """Along `scale * visible.T @ pulls`.

    With `offsets` the gradient is centred, and `biases` lose the shifts of `Backend.ascend`.
    """
    n_visible, n_hidden = weights.values.shape
    gradient = scale * (visible[:, :n_visible].T.float() @ pulls[:, :n_hidden].float())
    if len(offsets[0]):
        gradient -= offsets[0].outer(sums[1]) + sums[0].outer(offsets[1])
    step = _update(gradient, rule, weights)
    short[:n_visible, :n_hidden].copy_(weights.values)
    if len(offsets[0]):
        biases[0].sub_(step @ offsets[1])
        biases[1].sub_(offsets[0] @ step)


def _update(gradient: Tensor, rule: Rule, trained: Trained) -> Tensor:
    velocity, mean_square = (x if len(x) else None for x in trained[1:])
    return functions.update(trained.values, gradient, velocity, mean_square, *rule)


def _fill(padded: Tensor, values: Tensor) -> None:
    padded.zero_()[:, : values.shape[1]].copy_(values)
