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
def train(X, n_hidden, batch_size, k, n_epochs, device, rate_at=lambda _: RATE):
    """Persistent contrastive divergence, by hand. Gives the weights and both biases.

    It allocates nothing in its Gibbs steps, and takes the batch and the chains through one product.
    """
    weights = 0.01 * torch.randn(X.shape[1], n_hidden, device=device)
    visible_bias = torch.as_tensor(X[:10_000], device=device).mean(0).logit(1e-4)
    hidden_bias = torch.zeros(n_hidden, device=device)
    visible, means = (torch.zeros(2 * batch_size, n, device=device) for n in weights.shape)
    chains, chain_means = visible[batch_size:], means[batch_size:]
    chances, hidden = torch.empty_like(chains), torch.empty_like(chain_means)
    signs = torch.tensor([1.0, -1.0], device=device).repeat_interleave(batch_size) / batch_size
    for step, batch in enumerate(batches(X, batch_size, n_epochs, device)):
        visible[:batch_size] = batch
        for turn in range(k):
            hidden.uniform_().lt_(chain_means)
            torch.addmm(visible_bias, hidden, weights.T, out=chances).sigmoid_()
            chains.uniform_().lt_(chances)
            given, out = (chains, chain_means) if turn < k - 1 else (visible, means)
            torch.addmm(hidden_bias, given, weights, out=out).sigmoid_()
        rate = rate_at(step)
        weights.addmm_(visible.T, means * signs[:, None], alpha=rate)
        visible_bias.addmv_(visible.T, signs, alpha=rate)
        hidden_bias.addmv_(means.T, signs, alpha=rate)
    return weights, visible_bias, hidden_bias


def eager(*arguments):
    return float(train(*arguments)[0].sum())  # waits for the device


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
