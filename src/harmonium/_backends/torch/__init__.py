"""The PyTorch back end, for GPUs. Nothing imports it unless a `device` asks for it."""
