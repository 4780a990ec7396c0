"""What a back end provides. It owns the layout of weights and states, and knows no model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeGuard

import numpy as np
from scipy import sparse

from harmonium._common.keys import Key

Array: TypeAlias = np.ndarray  # or a tensor on a device, wrapped so that it acts as one
# One state a row, perhaps packed into bits. Only `len` and indexing by rows are safe on it.
States: TypeAlias = np.ndarray | sparse.csr_array
Matrix = Any  # one direction of the weights, or an optimiser moment; only its back end looks inside
Step = Callable[..., tuple]  # takes arrays, states and numbers, then a list of keys
MIXABLE = "bernoulli", "spin", "gaussian", "categorical"


def is_sparse(states: States) -> TypeGuard[sparse.csr_array]:
    return sparse.issparse(states)


@dataclass(frozen=True)
class Weights:
    """One matrix, laid out for use in each direction."""

    up: Matrix  # visible x hidden
    down: Matrix  # hidden x visible; None if only `up` was asked for
    shape: tuple[int, int]  # visible x hidden


class Moments(NamedTuple):
    """An optimiser's running averages for one parameter. One that the rule lacks is None."""

    velocity: Matrix | None
    mean_square: Matrix | None


class UpdateRule(NamedTuple):
    """One optimiser step, in the form that SGD, RMSprop and Adam share::

    shrinkage   = l1 + l1_squared * sum(abs(parameter)), with a sum for each hidden unit
    g           = gradient - l2 * parameter - shrinkage * sign(parameter)
    velocity    = momentum * velocity + g
    mean_square = beta2 * mean_square + (1 - beta2) * g**2
    parameter  += rate * velocity / (sqrt(mean_square) + epsilon)
    """

    rate: float
    momentum: float = 0.0
    beta2: float = 0.0
    epsilon: float = 0.0
    l2: float = 0.0
    l1: float = 0.0
    l1_squared: float = 0.0  # only for a matrix of weights, and not in `FusedSteps`


class PerLayer(NamedTuple):
    """A vector for each layer."""

    visible: Array
    hidden: Array


class TwoValued(NamedTuple):
    """A machine whose units are each 1 or else off: 0 in a binary layer, and -1 in one of spins."""

    weights: Weights
    biases: PerLayer
    offs: tuple[float, float]  # visible, hidden


# Steps along a `TemperatureLadder`. It takes a machine, the visible base, the chains, a row of
# betas for each rung (one, or one for each chain), a key for each half-step, and whether gains are
# wanted. It gives each step's gains, and the chains after a sweep on each rung but the first.
# With no keys there are two rungs and no sweep.
Annealing = Callable[
    [TwoValued, Array, tuple[States, Array], np.ndarray, list[Key], bool],
    tuple[Array, States, Array],
]


class RoundedCopy(NamedTuple):
    """Weights that binary states and spins multiply as whole numbers of a `unit`."""

    weights: Weights
    unit: float
    anneal: Annealing  # for a machine with these weights


class Tempered(NamedTuple):
    """The field `base + beta * (bias + input - base)`."""

    bias: Array
    base: Array
    beta: float | Array  # one, or one for each row


class Mix(NamedTuple):
    """A layer's columns, sorted by their families in the order of `MIXABLE`."""

    spans: np.ndarray  # each one's first unit, and the unit after its last
    limits: np.ndarray  # where each family's columns start, and where the last ones end


class DoubleReluShape(NamedTuple):
    """Each is one vector, or one for each row."""

    kink: Array
    precision_above: Array
    precision_below: Array


class Sides(NamedTuple):
    """Of units that lie either above zero or below it."""

    share: Array  # the probability of being above
    above: Array  # the mean size there
    below: Array
    log_mass: Array  # the log-normaliser, summed along each row in float64


class Phases(NamedTuple):
    """Both phases of a gradient: data rows have positive weights, model rows negative ones."""

    visible: States
    hidden: Array
    row_weights: Array


class Sites(NamedTuple):
    """Dense states of units that are coupled to each other, with the field that they exert."""

    states: Array
    lateral: Array  # `states @ couplings`


class Pairs(NamedTuple):
    """`Phases` for the couplings among binary units. The rows' weights add up to zero."""

    states: States
    row_weights: Array
    means: Array
    sums: Array  # `row_weights @ states`
    l1_roots: Array  # a pair's penalty is the product of its two, times `log(1 + 2|J|) / 2`


class FusedState(NamedTuple):
    """What an update of an RBM changes in place."""

    weights: Weights
    biases: PerLayer
    offsets: PerLayer | None  # the hidden one is a running mean of the data's
    offset_decay: float
    moments: tuple[Moments, Moments, Moments]  # of the weights, then of each bias
    groups: np.ndarray | None = None  # the edges of the visible columns, if they are categorical
    offs: tuple[float, float] = 0, 0  # see `TwoValued`


class Updates(NamedTuple):
    """Consecutive updates, each with the rows of `data` between two of the `edges`."""

    data: States
    row_weights: np.ndarray
    edges: np.ndarray
    rules: np.ndarray  # an `UpdateRule` a row
    keys: np.ndarray  # a row for each update, with a key for each half-step: down, up, ...


# From the chains, which change in place, to the model's samples in the last update.
FusedSteps = Callable[[States, Updates], States]


class Shortcuts(Protocol):
    """Faster ways to what the other methods can do. Each gives None where a back end has none."""

    def fuse(self, trained: FusedState) -> FusedSteps | None:
        """Updates of persistent chains, with binary units or spins.

        The rows' weights must be equal, and the chains about as many as the rows.
        """
        return None

    def alternate(self, states: States, machine: TwoValued, keys: list[Key]) -> States | None:
        """A draw for each key: up, then down, and so on."""
        return None

    def rounded(self, weights: Weights) -> RoundedCopy | None:
        return None

    def packed(self, values: States) -> States | None:
        """An array or CSR matrix as bits, unless a value is grey."""
        return None

    def double_relu_draw(
        self, field: Array, shape: DoubleReluShape, keys: tuple[Key, Key]
    ) -> Array | None:
        """With a key for the side and one for the size. See `DoubleRelu`."""
        return None

    def double_relu_log_mass(self, field: Array, shape: DoubleReluShape) -> Array | None:
        """Summed along each row, in float64."""
        return None

    def draw_categories_given(
        self, hidden: States, weights: Weights, field: Tempered, edges: np.ndarray, key: Key
    ) -> States | None:
        """Visible states: `project`, `temper` and then `draw_categories`."""
        return None

    def draw_mixed(
        self, field: Array, mix: Mix, precision: Array | None, keys: list[Key]
    ) -> Array | None:
        """Dense states, with a key for each of `MIXABLE`. `precision` is for Gaussian units."""
        return None

    def sweep_sites(
        self,
        sites: Sites,
        couplings: Weights,
        columns: tuple[np.ndarray, np.ndarray],
        outside: Array,
        beta: float | Array,
        keys: list[Key],
    ) -> Sites | None:
        """See `Couplings.sweep`. `columns` has their edges, and each unit's span."""
        return None

    def ascend_couplings(
        self,
        couplings: Weights,
        moments: Moments,
        rule: UpdateRule,
        pairs: Pairs,
        columns: np.ndarray,
    ) -> bool | None:
        """See `Couplings.ascend`. `columns` has each unit's. Only this may use these moments."""
        return None


class Backend(Shortcuts, Protocol):
    """A method with a body is composed of the others, and a back end may do it faster."""

    is_on_host: bool  # if not, reading a value waits for all of the work that has been sent

    def rough(self) -> "Backend":
        """One whose products with dense states may have only about 12 bits."""
        return self

    def array(self, values: np.ndarray) -> Array:
        """A writable copy, in the back end's precision."""

    def states(self, rows: States) -> States:
        """The values of an array or CSR matrix, as states."""

    def dense(self, states: States, n_units: int) -> Array: ...

    def masked(self, states: States, mask: States) -> States:
        """Zero wherever `mask`, which is binary states of the same form, is off."""
        return states * mask

    def stack(self, parts: list[States]) -> States: ...

    def matrix(self, values: np.ndarray) -> Matrix: ...

    def matrix_to_numpy(self, matrix: Matrix, shape: tuple[int, int]) -> np.ndarray: ...

    def copy_of(self, weights: Weights) -> Array:
        """As a visible x hidden array, which stays on the device."""

    def weights(
        self, values: np.ndarray, *, both_ways: bool = True, rounded_copy: bool = False
    ) -> Weights:
        """If `rounded_copy`, binary states and spins may multiply a copy of about 12 bits."""

    def has_room(self, n_bytes: int) -> bool:
        """Whether a copy of this much data, in an array of the back end's, would fit and pay."""

    def empty(self, *shape: int) -> Array: ...

    def zeros(self, length: int) -> Array: ...

    def repeat(self, step: Step, changed: Callable[[], list[Any]] = list) -> Step:
        """`step`, to be called many times. It may then be replayed without running its Python.

        So it must branch on nothing that varies, and give its keys only to the back end. It may
        change in place the arrays and matrices that `changed` lists, and nothing else.
        """

    def rows_where(self, mask: Array) -> np.ndarray:
        """The rows in which `mask` holds; or all rows, where finding those would mean waiting."""

    def project(self, states: States, matrix: Matrix, bias: Array) -> Array:
        """`bias + states @ matrix`. Here and below, a bias is one vector or one for each row."""

    def project_at(self, hidden: Array, matrix: Matrix, cells: sparse.csr_array) -> Array:
        """`hidden @ matrix.T`, only at the stored cells of CSR states, as a vector in their order.

        The other cells are *absent*, and cost nothing.
        """

    def refill(self, cells: sparse.csr_array, values: Array) -> States:
        """CSR states with a vector of values in the stored cells of `cells`."""

    def activate(
        self, states: States, matrix: Matrix, bias: Array, key: Key | None, with_means: bool
    ) -> tuple[Array | None, States | None]:
        """The means of binary units if `with_means`, and their states if there is a key."""
        field = self.project(states, matrix, bias)
        means = self.sigmoid(field) if with_means else None
        return means, None if key is None else self.draw_from_field(field, key)

    def dot(self, states: States, vector: Array) -> Array:
        """`states @ vector`, in float64."""

    def weighted_sum(self, values: Array, row_weights: Array) -> Array:
        """`row_weights @ values`."""

    def temper(
        self, field: Array, base: Array, beta: float | Array, *, may_overwrite: bool = False
    ) -> Array:
        """`base + beta * (field - base)`, with one beta or one for each row. One row of the field
        may stand for all.
        """

    def sigmoid(self, field: Array) -> Array: ...

    def softplus_sum(self, field: Array) -> Array:
        """`log(1 + exp(field))` summed along each row, in float64."""

    def draw_from_field(self, field: Array, key: Key) -> States:
        """Binary states, each on with probability `sigmoid(field)`."""

    def softmax(self, field: Array, edges: np.ndarray) -> tuple[Array, Array]:
        """Within each group of units between two edges; and each row's log-normaliser."""

    def draw_from_groups(self, means: Array, edges: np.ndarray, key: Key) -> States:
        """Binary states with one unit on in each group."""

    def draw_categories(self, field: Array, edges: np.ndarray, key: Key) -> States:
        return self.draw_from_groups(self.softmax(field, edges)[0], edges, key)

    def gaussian_draw(self, field: Array, spread: Array, key: Key) -> Array:
        """From normal distributions with means `field * spread**2` and deviations `spread`."""

    def rectified_mean(self, field: Array, spread: Array) -> Array:
        """Of those distributions, each cut off below zero."""

    def rectified_draw(self, field: Array, spread: Array, key: Key) -> Array:
        """By the inverse of the distribution function."""

    def rectified_log_mass(self, field: Array, spread: Array) -> Array:
        """`z**2 / 2 + log Φ(z)` for `z = field * spread`, summed along each row in float64."""

    def rectified_pair(self, fields: tuple[Array, Array], spreads: tuple[Array, Array]) -> Sides:
        """Two of those distributions, back to back, each in proportion to its mass."""

    def uniforms(self, key: Key, n_rows: int, n_units: int) -> Array: ...

    def draw_from_rows(self, probabilities: States, rows: np.ndarray, key: Key) -> States:
        """Binary states, on with the probabilities in some rows of an array or CSR matrix."""

    def update(
        self, parameter: Array, gradient: Array, moments: Moments, rule: UpdateRule
    ) -> Array:
        """Apply `rule` to a dense parameter and its moments in place, and return the step."""

    def correlate(self, phases: Phases, offsets: PerLayer) -> tuple[Array, PerLayer]:
        """The first half of `ascend`: the gradient of the weights, in any layout, and the sums."""

    def move(
        self,
        weights: Weights,
        gradient: Array,
        moments: Moments,
        rule: UpdateRule,
        offsets: PerLayer,
    ) -> PerLayer:
        """The second half of `ascend`."""

    def ascend(
        self,
        weights: Weights,
        moments: Moments,
        rule: UpdateRule,
        phases: Phases,
        offsets: PerLayer | None,
    ) -> tuple[PerLayer, PerLayer]:
        """Correlate the phases, less their offsets, and update the weights along the result.

        Returns each layer's weighted sum over the rows, which is the gradient of its bias, and
        the field that the step adds to each layer when the other one sits at its offset.
        """
        offsets = offsets or PerLayer(*map(self.zeros, weights.shape))
        gradient, sums = self.correlate(phases, offsets)
        return sums, self.move(weights, gradient, moments, rule, offsets)
