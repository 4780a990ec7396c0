"""Unit families, one file each with the contract in `family`, and layers made of them."""
