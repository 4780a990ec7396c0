"""The model: `E(v, h) = -v'Wh - b·v - D a·h`, for counts `v` that add up to a length `D`.

A `Machine` with one softmax group is the model of a single word. A longer document multiplies the
field that its word frequencies put on the hidden layer by its length.
"""

import numpy as np

from harmonium._backends.protocol import Array, Backend, States
from harmonium._machine import Machine, Parameters
from harmonium._units.layout import Layout


def one_word_machine(backend: Backend, parameters: Parameters) -> Machine:
    n_words, n_hidden = parameters.weights.shape
    layouts = Layout(["categorical"], [n_words]), Layout.uniform("bernoulli", n_hidden)
    return Machine.on(backend, parameters, layouts)


def codes(machine: Machine, frequencies: States, lengths: np.ndarray) -> Array:
    """Each hidden unit's probability of being on."""
    return machine.hidden.mean(_hidden_field(machine, frequencies, lengths))


def free_energy(machine: Machine, frequencies: States, lengths: np.ndarray) -> Array:
    """Of each document's words in any one order."""
    hidden_term = machine.hidden.log_normalizer(_hidden_field(machine, frequencies, lengths))
    return lengths * machine.visible.self_energy(frequencies) - hidden_term


def words_and_harmony(machine: Machine, hidden: Array) -> tuple[Array, Array]:
    """`p(word | h)`, and the *harmony* `a·h + log Σ exp(b + Wh)`.

    Summing out the words leaves `p(h | D) ∝ exp(D * harmony)`, so a length is an inverse
    temperature. Sampling and log Z rest on that, and never draw a word.
    """
    field = machine.visible_field(hidden)
    probabilities, log_totals = machine.backend.softmax(field, machine.visible.layout.edges)
    return probabilities, log_totals - machine.hidden.self_energy(hidden)


def _hidden_field(machine: Machine, frequencies: States, lengths: np.ndarray) -> Array:
    return machine.hidden_field(frequencies) * machine.backend.array(lengths)[:, None]
