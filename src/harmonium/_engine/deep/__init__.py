"""Stacks of layers: directed links, back-propagation, wake-sleep and the likelihood bound."""
