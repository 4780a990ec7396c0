"""Triton kernels for binary states on NVIDIA's tensor cores, over the PyTorch back end.

- Drawn states have 16 bits, and are padded to a multiple of 128, as is a copy of the weights.
- A half-step is one launch, and categorical units take a second. Draws follow the CPU's stream.
- The gradient, centring, the optimiser and the copy are one launch. No kernel uses atomics.
- `fused.py` puts up to 64 updates in one CUDA graph. That needs persistent chains, unweighted rows,
  Bernoulli hidden units, and visible ones that are all Bernoulli or all categorical.
- `plain.py` has each kernel in plain PyTorch: the reference at first use, and in tests.
- The tiles are not tuned, but start from those of trial kernels that ran on an NVIDIA H200.
"""
