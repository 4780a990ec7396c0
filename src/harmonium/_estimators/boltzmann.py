"""The Boltzmann machine, whose visible units are coupled to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from harmonium._backends.device import Device
from harmonium._backends.protocol import is_sparse
from harmonium._common.limits import check_weights
from harmonium._common.notices import warn
from harmonium._common.process_group import SINGLE_PROCESS
from harmonium._data.validation import finite_floats
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import feature_names as names_of
from harmonium._estimators.base import fitted_of
from harmonium._estimators.columns import encoding_of, image_format_of, remember_images
from harmonium._estimators.energy import EnergyModel
from harmonium._estimators.parameters import exported
from harmonium._estimators.rbm import RBM, make_fitted
from harmonium._io.model_file import Record
from harmonium._machine import Parameters
from harmonium._models.boltzmann.fitted import FittedBoltzmann
from harmonium._models.boltzmann.machine import COUPLINGS
from harmonium._models.examples import Examples
from harmonium._training.dataset import Dataset
from harmonium._training.run import Run
from harmonium._tuning.boltzmann import BoltzmannSettings, fit_boltzmann, fit_chunk
from harmonium._units.layout import Layout

_LEAST_BYTES_A_COUPLING = 20  # the start, the model in training, its moments, and a copy of each


@dataclass(repr=False, eq=False)
class BoltzmannMachine(EnergyModel[FittedBoltzmann]):
    """A Boltzmann machine: an Ising, Potts or mixed model, which may also have hidden units.

    ``log p(v) = v @ couplings_ @ v / 2 + intercept_visible_ @ v - log Z``. Each hidden unit adds
    ``log(1 + exp(w @ v + b))``, as in an `RBM`, whose methods this model shares.

    Parameters
    ----------
    n_components : int, default=0
        Number of Bernoulli hidden units. They suit clusters, and patterns that span many columns.
    visible : {"auto", "bernoulli", "spin", "categorical"} or dict, default="auto"
        As in `RBM`, but whole numbers with up to 32 values are categories, and measurements are
        refused.
    input_range : (low, high) or "auto", default="auto"
        As in `RBM`.
    l1 : float or "auto", default="auto"
        A coupling stays near zero unless its units have a correlation of more than this that the
        rest of the model leaves unexplained. Strong couplings are shrunk far less.
    weight_decay : float or "auto", default="auto"
        Of the couplings and of the hidden units' weights. Unless it is 0, the fields also count
        each value of a column once more than the rows do.
    n_gibbs_steps : int or "auto", default="auto"
        Sweeps over all columns, for each update.
    n_chains, batch_size, n_iter : int or "auto", default="auto"
        Persistent chains, the most rows in a batch, and epochs.
    learning_rate : float or "auto", default="auto"
        Of RMSprop. It falls to zero at the end of the run.
    warm_start : bool, default=False
        Whether `fit` goes on from the present couplings.
    device : str, default="cpu"
        Columns are drawn one at a time, which suits no GPU. So all work is done on the CPU, and
        more processes do not speed it up.
    n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    couplings_ : ndarray of shape (n_units, n_units)
        Symmetric, and zero within a column. Units are -1 and +1 for spins, one-hot for categories,
        and else 0 and 1.
    intercept_visible_ : ndarray of shape (n_units,)
        The fields.
    components_ : ndarray of shape (n_components, n_units)
    intercept_hidden_ : ndarray of shape (n_components,)
    visible_names_, categories_, n_iter_, n_features_in_, feature_names_in_
        As in `RBM`.
    history_ : dict of str to list of float
        After each epoch, "loss" is the squared error of each column's mean, given the others.

    Notes
    -----
    **The penalties** see spins as bits, so both codings give one model. Training maximises the mean
    log-likelihood less ``l1 * s * t * log(1 + 2 * abs(J)) / 2 + weight_decay * J**2 / 2`` for each
    pair, where `s` and `t` are its units' standard deviations. A hidden unit's weight bears
    ``0.15 * l1 * abs(W)``, times the units' mean variance.

    **What "auto" means.** Weighted rows count at their effective number. `l1` starts at
    ``1.7 / sqrt(rows)``, over the root of the units to a column. `weight_decay` starts at
    ``1 / rows``, plus ``0.015 / rows`` for each category beyond two in any column. With
    ``n_iter="auto"`` and 50 rows or more, up to five short trials then scale them, by the
    pseudo-likelihood of held-out rows. The fit has 1,000 to 6,000 updates of two sweeps, with 128
    to 1,024 chains and as many rows, at a rate of ``min(0.05, 0.45 / sqrt(units))``. A chain
    starts again about every 1,000 updates: at a row, or with hidden units at a cross of two.

    **Clusters** get their weights at the end of `fit`, from a population of annealed chains. That
    also shapes the path along which `sample` and AIS anneal. `sample` is exact up to 23 bits'
    worth of visible states, and `log_partition` up to 25. A large model's AIS run has as few as
    2,000 temperatures.
    """

    _purpose: ClassVar = "states"
    _allowed: ClassVar = {"n_components": allow.whole(0)}

    n_components: int = 0
    _: KW_ONLY
    visible: str | dict[Any, str] = "auto"
    input_range: tuple[float, float] | str = "auto"
    l1: float | str = "auto"
    weight_decay: float | str = "auto"
    n_gibbs_steps: int | str = "auto"
    n_chains: int | str = "auto"
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    n_iter: int | str = "auto"
    warm_start: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    @classmethod
    def from_parameters(
        cls,
        couplings: ArrayLike,
        intercept_visible: ArrayLike,
        components: ArrayLike | None = None,
        intercept_hidden: ArrayLike | None = None,
        *,
        visible: str | Sequence[str] = "auto",
        categories: Any = None,
        feature_names: Sequence[str] | None = None,
        coding: Mapping[str, Any] | None = None,
        base_intercept: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Make a fitted model from copies of arrays, such as those of `to_parameters`.

        Parameters
        ----------
        couplings : {array-like, sparse matrix} of shape (n_units, n_units)
            Symmetric, and zero within a column. Or (n_sites, n_letters, n_sites, n_letters), if
            `intercept_visible` is (n_sites, n_letters).
        intercept_visible : array-like of shape (n_units,)
        components : array-like of shape (n_components, n_units), optional
        intercept_hidden : array-like of shape (n_components,), optional
        visible, categories, feature_names, coding, base_intercept
            As in `RBM.from_parameters`. For an Ising model of -1 and +1, pass ``visible="spin"``.
        **params
            Other parameters of `BoltzmannMachine`.
        """
        if (components is None) != (intercept_hidden is None):
            raise ValueError("Hidden units need both components and intercept_hidden.")
        n_hidden = 0 if intercept_hidden is None else np.size(intercept_hidden)
        model = cls(**{"n_components": n_hidden, **params})
        model._check_params()
        if model.n_components != n_hidden:
            raise ValueError(f"The arrays have {n_hidden} hidden units. Leave n_components out.")
        # An RBM checks the rest, and it needs a hidden unit.
        if components is None or intercept_hidden is None or not n_hidden:
            components, intercept_hidden = np.zeros((1, np.size(intercept_visible))), np.zeros(1)
        rbm = RBM.from_parameters(
            components,
            intercept_visible,
            intercept_hidden,
            visible=visible,
            categories=categories,
            feature_names=feature_names,
            coding=coding,
            base_intercept=base_intercept,
            input_range=model.input_range,
        )
        plain, layout = fitted_of(rbm), encoding_of(rbm).layout
        weights, visible_bias, hidden_bias, *_ = plain.parameters
        own = {COUPLINGS: _checked_couplings(couplings, np.shape(intercept_visible), layout)}
        parameters = Parameters(weights[:, :n_hidden], visible_bias, hidden_bias[:n_hidden], own)
        fitted = FittedBoltzmann((layout, Layout.uniform("bernoulli", n_hidden)), parameters)
        fitted.cache.valid_for(parameters).base = plain.cache.base
        remember_images(model, image_format_of(rbm))
        make_fitted(model, encoding_of(rbm), names_of(rbm), fitted)
        return model.set_params(visible=rbm.visible)

    def to_parameters(self) -> dict[str, Any]:
        """Give copies of the model's numbers, as the arguments of `from_parameters`.

        They make the same distribution. `save` also keeps the path of annealing that `fit` found,
        without which samples weigh distant clusters less well.
        """
        result = exported(self)
        del result["hidden"], result["hidden_parameters"]
        return result.pop("visible_parameters") | result

    @property
    def _device(self) -> Device:
        return replace(super()._device, name="cpu")

    def _train(self, examples: Examples, run: Run[FittedBoltzmann], *, afresh: bool) -> None:
        data, validation = examples.train, examples.validation
        fit_boltzmann(
            self._settings(BoltzmannSettings),
            replace(data, group=SINGLE_PROCESS),
            validation and replace(validation, group=SINGLE_PROCESS),
            self._alone(run),
        )

    def _train_chunk(self, chunk: Dataset, run: Run[FittedBoltzmann]) -> None:
        settings = self._settings(BoltzmannSettings)
        fit_chunk(settings, replace(chunk, group=SINGLE_PROCESS), self._alone(run))

    def _alone(self, run: Run[FittedBoltzmann]) -> Run[FittedBoltzmann]:
        """Under torchrun, each process trains the same model on all rows."""
        if self.device not in ("cpu", "torch:cpu"):
            warn(f"A BoltzmannMachine works on the CPU, so device={self.device!r} has no effect.")
        return replace(run, group=SINGLE_PROCESS, verbose=run.verbose and not run.group.rank)

    def _check_size(self) -> None:
        n_units = self._encoding.layout.width
        fix = f"They couple each pair of {n_units:,} units. Keep fewer columns, or use an RBM."
        check_weights(n_units * (n_units + self.n_components), _LEAST_BYTES_A_COUPLING, fix)

    def _current(self) -> FittedBoltzmann:
        fitted = super()._current()
        own = fitted.parameters._replace(of_visible={COUPLINGS: self.couplings_})
        return replace(fitted, parameters=own)

    def _set_fitted(self, fitted: FittedBoltzmann) -> None:
        super()._set_fitted(fitted)
        self.couplings_ = fitted.couplings

    def _set_state(self, state: Record) -> None:
        self._set_fitted(FittedBoltzmann.from_record(state, self._encoding.layout))


def _checked_couplings(given: Any, of_fields: tuple[int, ...], layout: Layout) -> np.ndarray:
    if layout.continuous:
        raise ValueError("A BoltzmannMachine has only discrete units. Choose others in visible.")
    couplings = finite_floats(given.toarray() if is_sparse(given) else given, "couplings")
    if couplings.shape not in (square := (layout.width, layout.width), of_fields * 2):
        raise ValueError(
            f"intercept_visible has shape {of_fields}, so couplings must have shape "
            f"{of_fields * 2 or square}, not {couplings.shape}. Give a field for each unit, and "
            "the axes in that order."
        )
    couplings = couplings.reshape(square)
    if not np.allclose(couplings, couplings.T, atol=1e-6):
        raise ValueError(
            "couplings must be symmetric. If J holds each pair once, as a triangle, give J + J.T."
        )
    columns = np.arange(len(layout.sizes)).repeat(layout.sizes)
    if couplings[columns[:, None] == columns].any():
        raise ValueError(
            "couplings must be zero on the diagonal, and between the categories of one column. "
            "For a bit or a category, add half of its diagonal entry to intercept_visible."
        )
    return (couplings + couplings.T) / 2
