"""How probable data is: exactly, by annealed importance sampling, or column by column."""
