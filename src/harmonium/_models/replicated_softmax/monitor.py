"""How well half of a document predicts the other half.

That needs no log Z. It is not the model's perplexity, but it shows progress and overfitting.
"""

import numpy as np
from scipy import sparse

from harmonium._common.blocks import block_length
from harmonium._common.keys import Key, fold, generator
from harmonium._machine import Machine
from harmonium._models.replicated_softmax.documents import Documents, documents_of
from harmonium._models.replicated_softmax.model import codes, words_and_harmony
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import Metrics, Monitor

_MOST_DRAWS = 2.0**53  # of a word, when a document is halved


class DocumentHalves:
    """Some documents of a data set, each with its words dealt at random into two halves."""

    def __init__(self, data: Dataset, n_rows: int, key: Key) -> None:
        positions = data.pick(min(n_rows, block_length(data.rows.width)), key)
        self.whole = Documents(documents_of(data).counts[positions])
        self.weights = data.weights_at(positions)
        counts = self.whole.counts
        n_draws = np.ceil(counts.data).clip(max=_MOST_DRAWS)
        shares = generator(fold(key, "deal")).binomial(n_draws.astype(np.int64), 0.5) / n_draws
        shares[np.add.reduceat(shares, counts.indptr[:-1]).repeat(np.diff(counts.indptr)) == 0] = 1
        asked, shown = (_scaled(counts, part) for part in (shares, 1 - shares))
        self._asked, self._shown = asked.read(slice(None)), shown.read(slice(None))
        self._shown_lengths = shown.lengths

    def perplexity(self, machine: Machine) -> float:
        asked, shown = map(machine.backend.states, (self._asked, self._shown))
        hidden = codes(machine, shown, self._shown_lengths)
        coupling = (machine.hidden_field(asked) * hidden).sum(axis=1)
        energy = machine.visible.self_energy(asked) - coupling
        surprise = np.asarray(energy + words_and_harmony(machine, hidden)[1])
        with np.errstate(over="ignore"):
            return float(np.exp(np.average(surprise, weights=self.weights)))


class TopicMonitor(Monitor):
    shown = "completion_perplexity"

    def __init__(
        self, machine: Machine, train: Dataset, validation: Dataset | None, key: Key
    ) -> None:
        n_rows, self._machine = int(np.clip(len(train) // 8, 100, 1000)), machine
        self.train = DocumentHalves(train, n_rows, fold(key, "train"))
        self.validation = (
            DocumentHalves(validation, 2000, fold(key, "validation")) if validation else None
        )

    def measure(self) -> Metrics:
        samples = {self.shown: self.train, f"val_{self.shown}": self.validation}
        return {name: x.perplexity(self._machine) for name, x in samples.items() if x}

    def score(self, metrics: Metrics) -> float:
        return -metrics[f"val_{self.shown}"]


def _scaled(counts: sparse.csr_array, shares: np.ndarray) -> Documents:
    part = counts.copy()
    part.data *= shares
    part.eliminate_zeros()
    return Documents(part)
