"""What an RBM of an alignment tells: which sites touch, and what a mutation does.

An alignment is a table with a column of letters for each site, as `read_data` gives it.
"""

from harmonium.sequences._couplings import contact_scores, couplings
from harmonium.sequences._mutations import mutation_effects
from harmonium.sequences._weights import sequence_weights

__all__ = ["contact_scores", "couplings", "mutation_effects", "sequence_weights"]
