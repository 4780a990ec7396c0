"""Markov chains: Gibbs steps, annealing and parallel tempering."""
