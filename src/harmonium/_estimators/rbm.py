"""The restricted Boltzmann machine."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from harmonium._backends.numpy import NumpyBackend
from harmonium._common.limits import check_weights
from harmonium._data.encoding import Encoding
from harmonium._estimators import constraints as allow
from harmonium._estimators.columns import WeightsMixin, remember_images
from harmonium._estimators.energy import EnergyModel
from harmonium._estimators.parameters import (
    check_letters,
    checked_arrays,
    checked_names,
    encoding_from,
    exported,
    fitted_from,
)
from harmonium._export.network import ForwardPass
from harmonium._io.model_file import Record
from harmonium._machine import Machine
from harmonium._models.deep.link import LinkParameters
from harmonium._models.examples import Examples
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._training.dataset import Dataset
from harmonium._training.run import Run
from harmonium._tuning.rbm import fit_chunk, fit_rbm
from harmonium._tuning.rbm_defaults import RBMSettings
from harmonium._units.layout import Layout


@dataclass(repr=False, eq=False)
class RBM(EnergyModel[FittedRBM], WeightsMixin[FittedRBM]):
    """A restricted Boltzmann machine.

    Each "auto" is chosen from the data, and can be read after `fit` with a trailing underscore.
    A missing cell (NaN) is integrated out, in training and in inference.

    Parameters
    ----------
    n_components : int or "auto", default=256
        Number of hidden units. "auto" chooses among powers of 4 by trial runs.
    visible : {"auto", "bernoulli", "spin", "gaussian", "categorical"} or dict, default="auto"
        Family of the visible units, or a dict from some columns to theirs. "auto" is Bernoulli for
        bits, pixels and probabilities, spin for -1 and +1, categorical for text, and otherwise
        Gaussian. A Bernoulli value between off and on is the probability that the unit is on.
    hidden : {"bernoulli", "spin", "gaussian", "relu", "drelu"}, default="bernoulli"
        Family of the hidden units. Each double-ReLU unit ("drelu") learns the shape of its own
        response. They suit protein families.
    covariance_type : {"auto", "full", "diag"}, default="auto"
        Of the Gaussian columns, given the hidden units. "full" needs Bernoulli hidden units, "pcd"
        and no `sparsity_target`. "auto" is "full" where it can be, except for images, more than 300
        Gaussian columns, the textbook recipe, `l1_squared`, and the RBMs within deep models.
    input_range : (low, high) or "auto", default="auto"
        The Bernoulli values that mean off and on. "auto" is (0, 255) for whole numbers that span
        exactly that range, and otherwise (0, 1).
    algorithm : {"auto", "pcd", "cd", "pt", "ptt"}, default="auto"
        Where training gets the model's samples: persistent chains, chains started at the data,
        parallel tempering, or trajectory tempering, which keeps clusters at their true weights.
        "auto" is "pcd". If "pcd" or "pt" loses a cluster, the biases are corrected. If that fails,
        and this, `n_iter` and the optimiser's settings are "auto", it trains again with "ptt".
    n_gibbs_steps : int or "auto", default="auto"
        Gibbs steps for each update.
    n_chains : int or "auto", default="auto"
        Persistent chains; with "pt", for each temperature.
    centered : bool, default=True
        Whether to take steps relative to the units' mean activities.
    optimizer : {"auto", "sgd", "rmsprop", "adam"}, default="auto"
    learning_rate : float or "auto", default="auto"
        A number, with ``optimizer="auto"``, selects the textbook recipe: the remaining "auto"
        values become plain SGD on the batch mean, one Gibbs step, a constant rate and no decay.
    schedule : {"auto", "constant", "linear", "cosine"}, default="auto"
        The last two warm up, then fall to zero at the end of the run.
    momentum : float or "auto", default="auto"
        With Adam, its beta 1.
    weight_decay : float or "auto", default="auto"
        Training maximises the mean log-likelihood less ``weight_decay / 2 * sum(W**2)``.
    l1 : float or "auto", default="auto"
        And less ``l1 * sum(abs(W))``. "auto" is 0, unless trial runs prefer it to weight decay.
    l1_squared : float or "auto", default="auto"
        And less ``l1_squared / 2 * sum(abs(w)) * mean(abs(w))`` for each hidden unit's weights `w`,
        which confines a unit to few columns. "auto" is 0, but for "drelu" ``0.1 + 350 / rows``, and
        at most a tenth of what would erase the data's strongest pattern. Where it is above 0,
        "auto" `weight_decay` and `l1` are 0.
    sparsity_target : float, None or "auto", default="auto"
        A mean activity towards which each hidden unit is pulled. "auto" is None, except in the
        wide layers of a DBM, or of a classifier that is fine-tuned by back-propagation.
    batch_size : int or "auto", default="auto"
        Most rows in a batch. An epoch is split into batches of equal size.
    n_iter : int or "auto", default="auto"
        Epochs.
    early_stopping : bool, default=False
        Whether to stop once the validation rows' pseudo-likelihood (with "ptt", their likelihood)
        has ceased to improve, and keep the best weights.
        Without `X_val`, a tenth of the rows (at most 2,000) is held out.
    warm_start : bool, default=False
        Whether `fit` goes on from the present weights.
    device : {"cpu", "cuda", "cuda:N", "mps", "torch:cpu"}, default="cpu"
        All but the first need PyTorch. Results are NumPy arrays on any device.
    n_threads : int, optional
        By default, all cores, within any limit from ``OMP_NUM_THREADS`` or threadpoolctl. On "cpu",
        it does not change the trained model.
    random_state : int, Generator or RandomState, optional
        Seeds training. Methods that draw take their own.
    verbose : int, default=0
        If set, progress goes to standard error.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_units)
        A categorical column has a unit for each category, and any other column one. Gaussian units
        see standardised values.
    visible_names_ : ndarray of str
        A name for each column of `components_`, such as "age" or "island=Dream".
    categories_ : dict
        From each categorical column's name or position to its categories, in their units' order.
    intercept_visible_ : ndarray of shape (n_units,)
    intercept_hidden_ : ndarray of shape (n_components,)
    visible_variance_ : ndarray of shape (n_features,)
        Of each Gaussian column given the hidden units, in the user's units; NaN for other columns.
    n_iter_ : int
        Epochs run so far. A call of `partial_fit` counts as one.
    history_ : dict of str to list of float
        Each metric's value after each epoch, on a fixed sample of rows.
    swap_rates_ : ndarray
        With "pt", the recent swap rate of each pair of temperatures, coldest first; else empty.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` had them.

    Notes
    -----
    **What "auto" means.** These formulas may improve in later releases.

    - `optimizer`: RMSprop. `momentum`: 0, or 0.9 for Adam. `batch_size` and `n_chains`: 128.
    - `learning_rate`: 0.01, or 0.2 for SGD. It is less for batches below 128, and for continuous
      hidden units. Spins get the rate and the penalties that give the same model as bits do.
    - `schedule`: 100 updates of warm-up, then linear to zero.
    - `n_gibbs_steps`: 10 up to 32,768 weights, and otherwise 5. With "pt", 1.
    - `n_iter`: enough epochs for ``clip(90 * sqrt(rows), 5000, 50000)`` updates. A model with
      few weights gets up to three times as many, within 300 epochs.
    - A persistent chain starts again at a row about every 100 updates, so that no mode of the data
      goes unchecked.
    - `weight_decay`: ``min(0.35 * sqrt(columns) / rows, eigenvalue / 20)``, where the eigenvalue is
      the largest of the covariance between different columns. It is less where a few patterns
      repeat.
    - With "drelu" and discrete columns: a rate of ``min(0.015, 0.6 / (sqrt(visible) +
      sqrt(hidden)))``, 5 Gibbs steps and no search. Weighted rows count at their effective number.
      On categories, with ``n_iter="auto"``, the clusters' weights are always corrected.

    **The search.** With ``n_iter="auto"`` and 50 rows or more, short trials on four fifths of the
    rows are scored on the rest. A setting changes only for a gain of 1.5 standard errors. Together
    the trials make 15% of the fit's updates, or for a small model a few seconds' worth. The RBMs
    inside other models have no search.

    - `weight_decay` is multiplied by 4, or else divided, for as long as that helps.
    - ``l1 = 0.4 * variance / sqrt(rows)`` is then tried in its place.
    - ``n_components="auto"`` tries 256, then 64, 16 and 4, or else 1,024.

    **A full covariance** has its own values. It trains on the CPU, whatever the `device`.

    - `n_iter`: ``clip(45 * sqrt(rows), 1500, 10000)`` updates. `learning_rate`: 0.035, and less
      beyond 10 columns. `schedule`: "cosine". The result is a running average of the parameters.
    - 64 chains make 6 sweeps of the hidden units, with the Gaussian ones integrated out.
    - Penalties act on the weights of whitened columns. A unit whose weights have length `w` gets
      the share ``0.06 + 0.94 / (1 + w**2 / 3)`` of any `weight_decay`, and so can part clusters.
    - `weight_decay`: ``0.15 * columns / rows * (1 + 150 / rows)``. Up to 5,000 rows, if its trial
      loses to one Gaussian, it is four times that, and at least ``0.5 / sqrt(rows)``.
    - The warps of up to 100 columns are chosen together, as those under which one Gaussian fits
      best. So a sum of columns stays a plane, and a product becomes one.
    - Likelihoods have heavy tails beyond the training rows, so one odd row cannot swamp `score`.
    - Up to 8 hidden units, and no more than half, keep weights of length 0.7 or more. So
      features follow the rows even where one Gaussian explains them.
    - A prior that is worth a row for each column draws the partial correlations towards zero.
    - A value that fills a tenth of its column, and is three times as common as any other, becomes a
      cluster of its own, and is drawn exactly.
    - A row's missing numbers are drawn together, in 64 weighted chains.

    **More training** keeps the chosen penalty. With an "auto" rate, it takes steps that are the
    smaller the longer the model has trained, so that a short run does not undo a long one.

    **Trajectory tempering** makes 2,000 to 6,000 whitened updates on batches of 256, with the
    penalty that the search chose. The model keeps 12 earlier ones to
    anneal along, so its file is about ten times the size of its weights. `optimizer`, `momentum`
    and `centered` have no effect. Its steps run on the CPU, and more processes do not speed them
    up.

    **Values from 0 to 1** are measurements, and so Gaussian, unless they lie mostly near the ends,
    or are an image of 64 pixels or more, or look like a model's features: 16 or more columns that
    are never 0, are not rounded, and together vary as much as one bit.

    **Pixels** are recognised as only 0 and 255, or as whole numbers from exactly 0 to 255 in 9 or
    more columns, most of which span half of that. A table of numbers gets one family for all
    columns. One with text, category or boolean columns gets a family for each.

    **Gaussian columns** are standardised. If `asinh((x - centre) / width)` mends a heavy tail, the
    mildest such warp comes first. A few values more than two ranges beyond the rest are *wild*:
    they are clipped, with a warning. Output stays within the other values, and draws keep to whole
    numbers, or to a column's values if it has at most 20. A DataFrame's integer columns are drawn
    as integers. New values are clipped half a range beyond those seen. Likelihoods are densities:
    they clip nothing, and count the warp's Jacobian. `partial_fit` and `warm_start` widen the
    bounds, and keep the warp and the scale.

    **Missing cells** are drawn afresh at each use in training. Later, they are summed over if they
    have at most 256 combinations. Otherwise 16 chains, seeded by the row's content, are annealed
    over 30 temperatures, or 300 for a likelihood, which then errs a little low. `energy`,
    `pseudo_log_likelihood`, `kl_divergence` and reverse AIS refuse them.

    **History.** "reconstruction_error", "pseudo_log_likelihood", "hidden_activity" and
    "update_ratio" (the size of the last update over that of the weights). Validation rows add
    "val_" forms and "free_energy_gap". "pt" adds "swap_rate". "ptt" adds "log_likelihood", which
    runs a few tenths of a nat high. Early stopping waits 10 epochs or a fifth of the run, whichever
    is more.

    float32 input gives float32 results, and other input float64. Training is in float32.
    """

    _allowed: ClassVar = {"n_components": allow.AUTO | allow.whole(1)}

    n_components: int | str = 256
    _: KW_ONLY
    visible: str | dict[Any, str] = "auto"
    hidden: str = "bernoulli"
    covariance_type: str = "auto"
    input_range: tuple[float, float] | str = "auto"
    algorithm: str = "auto"
    n_gibbs_steps: int | str = "auto"
    n_chains: int | str = "auto"
    centered: bool = True
    optimizer: str = "auto"
    learning_rate: float | str = "auto"
    schedule: str = "auto"
    momentum: float | str = "auto"
    weight_decay: float | str = "auto"
    l1: float | str = "auto"
    l1_squared: float | str = "auto"
    sparsity_target: float | str | None = "auto"
    batch_size: int | str = "auto"
    n_iter: int | str = "auto"
    early_stopping: bool = False
    warm_start: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    @classmethod
    def from_parameters(
        cls,
        components: ArrayLike,
        intercept_visible: ArrayLike,
        intercept_hidden: ArrayLike,
        *,
        visible: str | Sequence[str] = "auto",
        categories: Any = None,
        visible_parameters: Mapping[str, ArrayLike] | None = None,
        hidden_parameters: Mapping[str, ArrayLike] | None = None,
        feature_names: Sequence[str] | None = None,
        coding: Mapping[str, Any] | None = None,
        base_intercept: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Make a fitted model from copies of arrays, such as those of `to_parameters`.

        Parameters
        ----------
        components : array-like of shape (n_components, n_units)
            Or (n_components, n_sites, n_letters), if `intercept_visible` is (n_sites, n_letters).
        intercept_visible : array-like of shape (n_units,)
        intercept_hidden : array-like of shape (n_components,)
        visible : str or list of str, default="auto"
            The family of all columns, or of each. "auto" is Bernoulli, but for `categories`.
        categories : str or list, optional
            One alphabet for all columns, such as "ACGU-", or for each column a list or None.
        visible_parameters, hidden_parameters : dict of str to array-like, optional
            The families' own parameters, with a value for each unit. See the notes.
        feature_names : list of str, optional
        coding : dict, optional
            A column's unit sees ``(value - shift) / scale``. Give "shift" and "scale" for each
            column. `to_parameters` adds any warp, bounds and types.
        base_intercept : array-like of shape (n_units,), optional
            The biases of the independent units from which annealing starts. By default, estimated.
        **params
            Other parameters of `RBM`, such as `hidden`. With ``warm_start=True``, `fit` goes on
            from the arrays.

        Notes
        -----
        ``E(v, h) = U(v) + U(h) - h @ components @ v``. Each unit `x` adds ``-intercept * x`` to
        `U`, and by its family:

        - "bernoulli" (0 or 1), "spin" (-1 or +1) and "categorical" (one-hot): nothing more.
        - Visible "gaussian": ``precision * x**2 / 2``. By default, "precision" is 1.
          Or else "precision_matrix", of the Gaussian columns alone, gives a full covariance.
        - Hidden "gaussian", and "relu", which is never negative: ``x**2 / 2``. For a precision
          other than 1, divide the unit's weights and intercept by its root.
        - "drelu": ``kink * abs(x) + precision * x**2 / 2``, with "precision_above" where `x` is
          positive, and else "precision_below". By default, "kink" is 0 and both precisions are 1.

        Tubiana, Cocco and Monasson (2019) write the double ReLU as ``gamma * x**2 / 2 + theta * x``
        on each side of zero. Their `gamma_plus` and `gamma_minus` are the two precisions,
        ``kink = (theta_plus - theta_minus) / 2``, and ``intercept = -(theta_plus + theta_minus) /
        2``.
        """
        arrays = checked_arrays(components, intercept_visible, intercept_hidden)
        n_units, n_hidden = arrays.weights.shape
        model = cls(**{"n_components": n_hidden, **params})
        settings_of(model)
        if model.n_components not in (n_hidden, "auto"):
            raise ValueError(f"The arrays have {n_hidden} hidden units. Leave n_components out.")
        encoding, images = encoding_from(n_units, visible, categories, coding, model.input_range)
        check_letters(np.shape(components), encoding.layout)
        layouts = encoding.layout, Layout.uniform(model.hidden, n_hidden)
        fitted = fitted_from(arrays, layouts, visible_parameters, hidden_parameters, base_intercept)
        make_fitted(model, encoding, checked_names(feature_names, len(encoding.families)), fitted)
        remember_images(model, images)
        if not (isinstance(visible, str) and visible == "auto" and categories is None):
            model.visible = model.visible_
        return model

    def to_parameters(self) -> dict[str, Any]:
        """Give copies of the model's numbers, as the arguments of `from_parameters`.

        They make the same distribution, in the same units and labels. The state of training and
        any estimate of log Z are left out: `save` keeps those.

        Returns
        -------
        dict
            Of NumPy arrays, text and numbers, some of them in lists and dicts.
        """
        return exported(self)

    def inverse_transform(self, H: ArrayLike) -> np.ndarray:
        """Give the mean of each visible unit, in the units of the training data.

        A categorical column gives its likeliest category, in a DataFrame if columns have names.

        Parameters
        ----------
        H : {array-like, sparse matrix} of shape (n_samples, n_components)
            Hidden states or probabilities.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return self._for_user(self._inference.map(self._hidden_rows(H), Machine.mean_v_from_h))

    @property
    def visible_variance_(self) -> np.ndarray:
        self._check_is_fitted()
        layout, variance = self._encoding.layout, np.full(self.n_features_in_, np.nan)
        layer, is_gaussian = self._stored.on(NumpyBackend()).visible, layout.families == "gaussian"
        field = layer.bias[None]
        of_units = layer.variance(field, layer.mean(field))[0, layout.units_of("gaussian")]
        variance[is_gaussian] = self._encoding.slopes[is_gaussian] ** 2 * of_units
        return variance

    def _forward_pass(self) -> ForwardPass:
        return ForwardPass([LinkParameters.upward(self._fitted.parameters)], self._fitted.hidden)

    def _check_params(self) -> None:
        super()._check_params()
        if self.sparsity_target not in (None, "auto") and self.hidden != "bernoulli":
            raise ValueError("sparsity_target needs hidden='bernoulli'. Leave one of them out.")
        if self.covariance_type == "full" and not self._settings(RBMSettings).may_be_full:
            raise ValueError(
                "A full covariance needs hidden='bernoulli', algorithm='pcd' and no "
                "sparsity_target. Leave those out, or use covariance_type='diag'."
            )

    def _train(self, examples: Examples, run: Run[FittedRBM], *, afresh: bool) -> None:
        settings = self._with_covariance(self._own_rbm(), run.start)
        with run.on_host(settings.is_full_on(self._encoding.layout)) as own:
            fit_rbm(settings, examples, own, afresh=afresh)

    def _train_chunk(self, chunk: Dataset, run: Run[FittedRBM]) -> None:
        settings = self._with_covariance(self._own_rbm(), run.start)
        with run.on_host(settings.is_full_on(self._encoding.layout)) as own:
            fit_chunk(settings, chunk, own)

    def _own_rbm(self) -> RBMSettings:
        return self._settings(RBMSettings)

    def _check_size(self) -> None:
        check_weights(self._encoding.layout.width * self._settings(RBMSettings).width)

    def _set_fitted(self, fitted: FittedRBM) -> None:
        super()._set_fitted(fitted)
        if fitted.training:
            self.swap_rates_ = fitted.training.learner.get("swap_rates", np.empty(0))

    def _set_state(self, state: Record) -> None:
        self._set_fitted(FittedRBM.from_record(state, self._encoding.layout))


def settings_of(rbm: RBM) -> RBMSettings:
    """Check the parameters, and give them as settings."""
    rbm._check_params()
    return rbm._settings(RBMSettings)


def make_fitted(
    rbm: EnergyModel, encoding: Encoding, names: list[str] | None, fitted: FittedRBM
) -> None:
    if names:
        rbm.feature_names_in_ = np.array(names, dtype=object)
    rbm._set_encoding(encoding)
    rbm._set_fitted(fitted)
