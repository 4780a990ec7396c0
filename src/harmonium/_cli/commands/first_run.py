"""The commands for a fresh installation: `harmonium demo` and `compile`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

import harmonium
from harmonium._cli import outputs, terminal
from harmonium._cli.options import Force

_MODEL_NAME = "model.safetensors"


def demo(
    out: Annotated[
        Path, Option("--out", "-o", metavar="DIR", help="The folder for the model and pictures.")
    ] = Path("harmonium-demo"),
    force: Force = False,
) -> None:
    """Learn handwritten digits, and draw the result."""
    from harmonium import plot as draw
    from harmonium.datasets import load_mnist_5k

    digits, _ = load_mnist_5k()
    originals = digits[: outputs.N_SHOWN]
    model = harmonium.RBM(100, n_iter=160, random_state=0, verbose=1)  # no search, to be quick
    drawers: outputs.Drawers = {
        "originals.png": lambda: draw.images(originals),
        "reconstructions.png": lambda: draw.reconstructions(model, originals),
        "weights.png": lambda: draw.weights(model),
        "samples.png": lambda: _draw_samples(model),
        "learning-curve.png": lambda: draw.learning_curve(model),
    }
    outputs.check_folder(out, [*drawers, _MODEL_NAME], [], force)

    terminal.say("Training 100 hidden units on 5,000 digits.")
    model.fit(digits)
    out.mkdir(parents=True, exist_ok=True)
    model.save(out / _MODEL_NAME)
    terminal.say("Sampling and drawing.")
    outputs.save_pictures(drawers, out)
    terminal.show(str(out / _MODEL_NAME))


def _draw_samples(model: "harmonium.RBM") -> outputs.Drawing:
    """Show each pixel's probability, as drawing it on or off would only add speckle."""
    samples = model.sample(outputs.N_SHOWN, random_state=0)
    ax = harmonium.plot.images(
        model.inverse_transform(model.hidden_states(samples, random_state=1))
    )
    ax.set_title("Samples (pixel probabilities)")
    return ax


def compile_kernels() -> None:
    """Compile every kernel for this CPU now, as for a container image."""
    from harmonium._backends.device import compile_kernels

    started = time.monotonic()
    folder = compile_kernels()
    terminal.say(f"The kernels are compiled ({time.monotonic() - started:.0f} s), and kept in:")
    terminal.show(folder)
