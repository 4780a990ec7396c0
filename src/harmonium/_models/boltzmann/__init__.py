"""The Boltzmann machine, whose visible units are coupled to each other."""
