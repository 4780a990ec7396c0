"""Stacks of RBMs: pre-training, then wake-sleep or back-propagation."""
