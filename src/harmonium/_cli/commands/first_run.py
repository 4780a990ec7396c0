"""The commands for a fresh installation: `harmonium demo` and `compile`."""

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import harmonium
from harmonium._cli import outputs, terminal
from harmonium._cli.options import Force, out_option

if TYPE_CHECKING:
    import numpy as np

_FOLDER, _MODEL_NAME = Path("harmonium-demo"), "model.safetensors"


def demo(
    out: Annotated[Path, out_option("DIR", "The folder for the model and pictures.")] = _FOLDER,
    force: Force = False,
) -> None:
    """Learn handwritten digits, and draw the result."""
    from harmonium import plot as draw
    from harmonium.datasets import load_mnist_5k

    digits, _ = load_mnist_5k()
    originals = digits[: outputs.N_SHOWN]
    # A plain rate needs no search and the fewest kernels, so the first run is quick.
    quick = partial(harmonium.RBM, schedule="linear", random_state=0, verbose=1)
    strokes = quick(100, learning_rate=0.2, n_iter=30)
    top = quick(learning_rate=0.4, n_iter=70, batch_size=64, n_gibbs_steps=5, weight_decay=1e-4)
    model = harmonium.DBN((100, 256), rbm=top, n_wake_sleep_iter=0, random_state=0, verbose=1)
    drawers: outputs.Drawers = {
        "originals.png": lambda: draw.images(originals),
        "reconstructions.png": lambda: draw.reconstructions(strokes, originals),
        "weights.png": lambda: draw.weights(model),
        "samples.png": lambda: _draw_samples(model),
        "learning-curve.png": lambda: draw.learning_curve(strokes),
    }
    outputs.check_folder(out, [*drawers, _MODEL_NAME], [], force)

    terminal.say("Training two RBMs on 5,000 digits: one of strokes, and one of how they combine.")
    model.fit(digits, start_from=strokes.fit(digits))
    out.mkdir(parents=True, exist_ok=True)
    model.save(out / _MODEL_NAME)
    terminal.say("Sampling and drawing.")
    outputs.save_pictures(drawers, out)
    terminal.show(str(out / _MODEL_NAME))


def new_digits(model: "harmonium.DBN", n_digits: int) -> "np.ndarray":
    """Draws of the top layer, passed down as means. Drawing each pixel would only add speckle."""
    top = model.layers_[-1]
    hidden = top.hidden_states(top.sample(n_digits, random_state=0), random_state=1)
    return model.inverse_transform(hidden)


def _draw_samples(model: "harmonium.DBN") -> outputs.Drawing:
    ax = harmonium.plot.images(new_digits(model, outputs.N_SHOWN))
    ax.set_title("Samples (pixel probabilities)")
    return ax


def compile_kernels() -> None:
    """Compile every kernel for this CPU now, as for a container image."""
    from harmonium._backends.device import compile_kernels

    started = time.monotonic()
    folder = compile_kernels()
    terminal.say(f"The kernels are compiled ({time.monotonic() - started:.0f} s), and kept in:")
    terminal.show(folder)
