"""RBM trainers on PyTorch, each doing plain SGD in float32 with its data on the device.

learnergy and rbms are optional: `pip install learnergy "rbms>=0.6"`.
"""

import contextlib
import logging
import tempfile
from importlib.util import find_spec

import torch

RATE = 0.01


def batches(X, batch_size, n_epochs, device):
    data = torch.as_tensor(X, device=device)
    for _ in range(n_epochs):
        for rows in torch.randperm(len(data), device=device).split(batch_size):
            if len(rows) == batch_size:  # as there are that many chains
                yield data[rows]


@torch.no_grad()
def eager(X, n_hidden, batch_size, k, n_epochs, device):
    """Persistent contrastive divergence, as one would write it by hand."""
    weights = 0.01 * torch.randn(X.shape[1], n_hidden, device=device)
    visible_bias, hidden_bias = (torch.zeros(n, device=device) for n in weights.shape)
    means, rate = torch.zeros(batch_size, n_hidden, device=device), RATE / batch_size
    for batch in batches(X, batch_size, n_epochs, device):
        for _ in range(k):
            fantasies = (
                torch.addmm(visible_bias, means.bernoulli(), weights.T).sigmoid().bernoulli()
            )
            means = torch.addmm(hidden_bias, fantasies, weights).sigmoid()
        seen = torch.addmm(hidden_bias, batch, weights).sigmoid()
        weights.addmm_(batch.T, seen, alpha=rate).addmm_(fantasies.T, means, alpha=-rate)
        visible_bias.add_((batch - fantasies).sum(0), alpha=rate)
        hidden_bias.add_((seen - means).sum(0), alpha=rate)
    return float(weights.sum())  # waits for the device


def learnergy(X, n_hidden, batch_size, k, n_epochs, device):
    """Its own `fit`, which is contrastive divergence."""
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):  # for its log file
        from learnergy.models.bernoulli import RBM

        model = RBM(X.shape[1], n_hidden, k, RATE, use_gpu=device == "cuda")
        data = torch.as_tensor(X, device=device)
        model.fit(torch.utils.data.TensorDataset(data, data[:, 0]), batch_size, n_epochs)
    return float(model.W.detach().sum())


@torch.no_grad()
def rbms(X, n_hidden, batch_size, k, n_epochs, device):
    """Its own step of persistent contrastive divergence, without its archive on disk."""
    from rbms.bernoulli_bernoulli.classes import BBRBM

    weights = 0.01 * torch.randn(X.shape[1], n_hidden, device=device)
    model = BBRBM(weights, *(torch.zeros(n, device=device) for n in weights.shape))
    model.init_grad()
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE, maximize=True)
    chains, ones = model.init_chains(batch_size), torch.ones(batch_size, device=device)
    for batch in batches(X, batch_size, n_epochs, device):
        optimizer.zero_grad(set_to_none=False)
        chains = model.sample_state(chains, k)
        model.compute_gradient(model.init_chains(batch_size, ones, batch), chains, centered=False)
        optimizer.step()
    return float(model.weight_matrix.sum())


def installed():
    """Those of the two libraries that can run, with a word about any other."""
    found = [peer for peer in (learnergy, rbms) if find_spec(peer.__name__)]
    for peer in {learnergy, rbms}.difference(found):
        print(f"{peer.__name__} is not installed, and is left out")
    return found
