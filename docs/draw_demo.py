"""Draws `demo.png` from the model that `harmonium demo` saves: `python draw_demo.py MODEL`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

from harmonium import load, plot
from harmonium._cli.commands.first_run import new_digits
from harmonium.datasets import load_mnist_5k

model, digits = load(sys.argv[1]), load_mnist_5k()[0][:36]
figure, axes = plt.subplots(1, 4, figsize=(11, 2.8), layout="constrained")
plot.images(digits, ax=axes[0])
plot.images(model.layers_[0].reconstruct(digits), ax=axes[1])
plot.weights(model, ax=axes[2])
plot.images(new_digits(model, 36), ax=axes[3])
for ax, title in zip(axes, ["Digits", "Reconstructions", "Weights", "New digits"], strict=True):
    ax.set_title(title)
figure.savefig(Path(__file__).with_name("demo.png"), dpi=100, bbox_inches="tight")
