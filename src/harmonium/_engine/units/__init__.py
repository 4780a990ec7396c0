"""Unit families: one file each, all with the contract in `protocol`."""
