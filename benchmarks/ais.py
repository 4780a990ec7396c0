"""AIS on the published CD25(500) weights: its answer, and its speed beside plain NumPy."""

from itertools import pairwise

import common
import numpy as np
import scipy.io
from scipy.special import expit, logit, logsumexp

from harmonium import RBM
from harmonium._sampling.temperatures import annealing_betas

N_TEMPERATURES, N_CHAINS = 10_000, 128


def softplus_sum(field):
    return (np.maximum(field, 0) + np.log1p(np.exp(-np.abs(field)))).sum(axis=-1, dtype=np.float64)


def plain_ais(weights, visible_bias, hidden_bias, base):
    """The same schedule in float32, with two products a step."""
    rng = np.random.default_rng(0)

    def draw(field):
        return (rng.random(field.shape, np.float32) < expit(field)).astype(np.float32)

    visible = draw(np.tile(base, (N_CHAINS, 1)))
    log_weights = np.zeros(N_CHAINS)
    betas = annealing_betas(N_TEMPERATURES).tolist()
    for old, new in pairwise(betas):
        field = visible @ weights + hidden_bias
        log_weights += softplus_sum(new * field) - softplus_sum(old * field)
        log_weights += (new - old) * (visible @ (visible_bias - base))
        visible = draw(base + new * (draw(new * field) @ weights.T + visible_bias - base))
    log_base = softplus_sum(base) + len(hidden_bias) * np.log(2)
    return log_base + logsumexp(log_weights) - np.log(N_CHAINS)


def reference(folder):
    file = scipy.io.loadmat(folder / "reference_rbm" / "mnistvh_CD25.mat")
    weights = file["vishid"].astype(np.float32)
    biases = [file[name].ravel().astype(np.float32) for name in ("visbiases", "hidbiases")]
    model, test = RBM.from_parameters(weights.T, *biases), common.reference_test_set(folder)
    print(model.log_partition(), f"test {model.score(test):.2f}")

    base = logit(np.clip(common.mnist(folder).mean(axis=0), 1e-4, 1))
    for seed in range(3):
        ours, estimate = common.timed(model.log_partition, random_state=seed)
        theirs, value = common.timed(plain_ais, weights, *biases, base)
        print(f"ours {estimate.value:.2f} in {ours:.1f} s, NumPy {value:.2f} in {theirs:.1f} s")
    common.print_reverse_gap(model, test, 300)


if __name__ == "__main__":
    common.run_cases(__doc__, reference)
