"""The replicated softmax (Salakhutdinov and Hinton 2009): an RBM over word counts."""
