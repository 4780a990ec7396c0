"""The layers of a fitted model, which a deep model takes in place of pre-training."""

from dataclasses import dataclass, field

from harmonium._common.digests import digest_of_arrays
from harmonium._models.deep.belief_network import BeliefParameters
from harmonium._models.deep.link import LinkParameters
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._units.layout import Layout


@dataclass(frozen=True)
class GivenLayers:
    """`up` and `down` are a DBN's directed links, which wake-sleep may have moved off its RBMs."""

    rbms: list[FittedRBM] = field(default_factory=list)
    up: list[LinkParameters] = field(default_factory=list)
    down: list[LinkParameters] = field(default_factory=list)

    @property
    def hidden(self) -> list[Layout]:
        return [rbm.layouts[1] for rbm in self.rbms]

    def untied(self, rbms: list[FittedRBM]) -> BeliefParameters:
        """The network of these RBMs, of which the first are the given ones."""
        up, down, top = BeliefParameters.untied([rbm.parameters for rbm in rbms])
        up[: len(self.up)], down[: len(self.down)] = self.up, self.down
        return BeliefParameters(up, down, top)

    def digest(self) -> str:
        if not self.rbms:
            return ""
        of_rbms = (array for rbm in self.rbms for array in rbm.parameters.arrays())
        return digest_of_arrays(*of_rbms, *(x for link in self.up + self.down for x in link[:2]))
