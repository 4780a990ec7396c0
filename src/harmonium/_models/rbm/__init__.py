"""The restricted Boltzmann machine: `p(v, h) ∝ exp(-E)`, with `E(v, h) = U(v) + U(h) - v'Wh`.

Each `U` is the self-energy of a layer's family of units. The log-likelihood's gradient by `W` is
`<v h'>` under the data less the same under the model, whose samples come from `negative_phase.py`
or `trajectory_tempering.py`.
"""
