"""The replicated softmax: an RBM over word counts."""
