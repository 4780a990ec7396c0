"""The weights at which a stack's feed-forward network starts."""

import math
from itertools import pairwise

import numpy as np

from harmonium._common.keys import Key, fold, generator
from harmonium._models.deep.given import GivenLayers
from harmonium._models.deep.link import LinkParameters
from harmonium._models.deep.stack import Stack, network_layouts
from harmonium._units.layout import Layout

_AMPLE_SPREAD = 0.5  # of pre-trained weights, as a share of that of random ones


def initial_links(stack: Stack, given: GivenLayers, key: Key) -> list[LinkParameters]:
    """Pre-trained where there is an RBM to take them from, and otherwise random."""
    belief = given.untied(stack.rbms) if stack.rbms else None
    links = belief.recognition if belief else []
    if stack.target is None and belief:
        links += belief.generation
        links[-1] = _at_unit_precision(links[-1])
    layouts = [stack.visible, *network_layouts(stack)]
    for depth, (source, target) in enumerate(pairwise(layouts)):
        spread = _random_spread(source, target, is_output=depth == len(layouts) - 2)
        if depth == len(links):
            zeros = np.zeros((source.width, target.width), np.float32)
            links.append(LinkParameters(zeros, zeros[0].copy()))
        mirrored = depth if stack.target else min(depth, len(layouts) - 2 - depth)
        if mirrored >= len(given.rbms):  # the user's own layers are taken as they are
            links[depth] = _with_noise(links[depth], spread, fold(key, depth))
    return links


def _at_unit_precision(link: LinkParameters) -> LinkParameters:
    """The same means, under a loss that weighs all standardised columns alike."""
    if (precision := link.learnt.get("precision")) is None:
        return link
    divisor = np.where(precision > 0, precision, 1)
    return LinkParameters(link.weights / divisor, link.bias / divisor)


def _random_spread(source: Layout, target: Layout, *, is_output: bool) -> float:
    """After Glorot and Bengio (2010), with their gain of 4 for sigmoids."""
    gain = 0.1 if is_output else 4 if target.binary else 1
    return gain * math.sqrt(2 / (source.width + target.width))


def _with_noise(link: LinkParameters, spread: float, key: Key) -> LinkParameters:
    """With noise of this spread if the weights are zero, less if they are small, and else none.

    Unrelated columns leave an RBM's weights near zero, from where a network learns only lines.
    """
    ample = float(np.square(link.weights).mean()) / (_AMPLE_SPREAD * spread) ** 2
    lacking = spread * math.sqrt(max(1 - ample, 0))
    noise = lacking * generator(key).standard_normal(link.weights.shape, np.float32)
    return link._replace(weights=link.weights + noise)
