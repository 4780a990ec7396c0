"""The restricted Boltzmann machine, alone or with label units."""
