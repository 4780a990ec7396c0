import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import all_states, codes, has_mean

from harmonium._backends.numpy import NumpyBackend
from harmonium._common import blocks
from harmonium._rows import BernoulliRows
from harmonium._training import batches
from harmonium._training.batches import Batches
from harmonium._training.dataset import Dataset

NUMBERED = all_states(12)


def epoch(n_rows, batch_size, key=0, first_batch=0):
    source = Batches(Dataset(BernoulliRows(NUMBERED[:n_rows])), batch_size, NumpyBackend())
    return [
        codes(batch.states).tolist() for block in source.epoch(key, first_batch) for batch in block
    ]


@given(st.integers(1, 900), st.integers(1, 70), st.booleans())
def test_every_row_is_used_once_in_even_batches_and_an_epoch_resumes(n_rows, size, in_runs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_CELLS", 1600)
        patch.setattr(batches, "_RUN_CELLS", 84)
        patch.setattr(batches, "_SHUFFLED_ROW_BY_ROW", 0 if in_runs else 10**9)
        whole = epoch(n_rows, size)
        assert epoch(n_rows, size, first_batch=len(whole) // 2) == whole[len(whole) // 2 :]
    assert sorted(row for batch in whole for row in batch) == list(range(n_rows))
    lengths = list(map(len, whole))
    assert max(lengths) <= min(size, min(lengths) + 1)


def test_epochs_are_shuffled_differently():
    assert epoch(100, 10, key=1) != epoch(100, 10, key=2)


def test_shuffling_in_runs_mixes_a_sorted_file():
    n_rows, width = 2_000_000, 784
    length = blocks.block_length(width)
    labels = batches._Shuffle(n_rows, width, key=0).between(0, length) * 10 // n_rows
    first_batch = np.bincount(labels[:1000], minlength=10) / 1000
    # Noise from the batch, and from the block's thousand or so runs.
    assert np.abs(first_batch - 0.1).max() < 4.5 * np.sqrt(0.09 * 2 / 1000)


def test_grey_values_are_drawn_afresh_as_chances(backend):
    source = Batches(Dataset(BernoulliRows(np.array([[0, 51, 204, 255]]), 0, 255)), 1, backend)
    draws = [backend.dense(next(source.epoch(key))[0].states, 4)[0] for key in range(1000)]
    assert has_mean(draws, [0, 0.2, 0.8, 1])
