"""Collaborative filtering: RBMs in which a row has units only for the cells that were rated."""
