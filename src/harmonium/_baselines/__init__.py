"""Simple models that need no sampling. The RBMs build on them, or are blended with them."""
