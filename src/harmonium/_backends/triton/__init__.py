"""Triton kernels for binary states on NVIDIA's tensor cores, over the PyTorch back end."""
