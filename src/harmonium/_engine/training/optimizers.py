"""SGD with momentum, RMSprop and Adam, each as a `Rule` for the back end."""

import math

from harmonium._engine.backends.protocol import Rule
from harmonium._engine.training.recipe import Recipe

# (memory, epsilon). A large epsilon keeps weights of rarely active units from moving on noise.
_ADAPTIVE = {"rmsprop": (0.99, 1e-3), "adam": (0.999, 1e-3)}


def moments_in_use(recipe: Recipe) -> tuple[bool, bool]:
    """Whether the optimiser keeps a velocity, and a mean square."""
    return recipe.momentum > 0, recipe.optimizer in _ADAPTIVE


def rule_for(recipe: Recipe, rate: float, n_updates: int) -> Rule:
    """The unpenalised rule of update number `n_updates`, counted from 1."""
    if recipe.optimizer not in _ADAPTIVE:
        return Rule(rate, recipe.momentum)
    memory, epsilon = _ADAPTIVE[recipe.optimizer]
    # Both moments start at zero; their bias corrections fold into the rate and epsilon.
    filled = math.sqrt(1 - memory**n_updates)
    if recipe.optimizer == "adam":
        rate *= (1 - recipe.momentum) / (1 - recipe.momentum**n_updates)
    return Rule(rate * filled, recipe.momentum, memory, epsilon * filled)
