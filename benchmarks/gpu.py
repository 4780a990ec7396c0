"""Training on a GPU beside learnergy, rbms and a plain PyTorch loop, in updates a second.

A rate is that of the epochs by which a long run exceeds a short one, so it leaves out each
library's set-up. The long run's whole time stands beside it.
"""

import warnings

import common
import numpy as np
import peers
import torch

from harmonium import RBM

# Visible units, hidden units, batch size, Gibbs steps, batches an epoch, epochs.
CASES = [
    (784, 500, 128, 1, 468, 20),
    (784, 500, 128, 25, 468, 4),
    (4096, 4096, 4096, 1, 32, 20),
]


def ours(X, n_hidden, batch_size, k, n_epochs, device):
    model = RBM(n_hidden, learning_rate=peers.RATE, centered=False, batch_size=batch_size)
    device = "torch:cpu" if device == "cpu" else device
    model.set_params(n_gibbs_steps=k, n_iter=n_epochs, device=device, random_state=0).fit(X)


def matrix_rate(device, size):
    """Floating-point operations a second, in the 16-bit products that tensor cores do."""
    square = torch.randn(size, size, device=device, dtype=torch.half if device == "cuda" else None)

    def multiply():
        return float([square @ square for _ in range(20)][-1].sum())

    multiply()
    return 20 * 2 * size**3 / common.timed(multiply)[0]


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divides the sizes, for a trial run")
    options = parser.parse_args()
    device, shrink = options.device, options.shrink
    if device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. To try the program, add --device cpu --shrink 16.")
    warnings.filterwarnings("ignore", ".*independent columns")
    print(torch.cuda.get_device_name() if device == "cuda" else "CPU", torch.__version__)
    ceiling, trainers = matrix_rate(device, 8192 // shrink), [ours, peers.eager, *peers.installed()]
    digits = common.binarised(common.mnist(options.data))

    for *sizes, k, n_batches, n_epochs in CASES:
        n_visible, n_hidden, batch_size = (size // shrink for size in sizes)
        n_batches = max(2, n_batches // shrink)
        rows = np.arange(n_batches * batch_size) % len(digits)
        X = np.ascontiguousarray(digits[:, (np.arange(n_visible) + 300) % 784][rows])
        print(f"{n_visible} x {n_hidden}, batch {batch_size}, k = {k}")
        rates = []
        for train in trainers:
            _, short, long = (  # the first run compiles
                common.timed(train, X, n_hidden, batch_size, k, epochs, device)[0]
                for epochs in (1, 1, 1 + n_epochs)
            )
            rates.append(n_epochs * n_batches / (long - short))
            print(f"  {train.__name__}: {rates[-1]:,.0f} (the long run took {long:.1f} s)")
        # A step has 2k + 1 products to draw and infer, and two for the gradient.
        work = (2 * k + 3) * 2 * batch_size * n_visible * n_hidden
        print(
            f"  {rates[0] / max(rates[1:]):.2f}x the fastest peer; "
            f"{rates[0] * work / ceiling:.0%} of the matrix rate, {ceiling / 1e12:.3g} TFLOP/s"
        )


if __name__ == "__main__":
    main()
