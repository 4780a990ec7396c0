"""The restricted Boltzmann machine."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from harmonium._common.blocks import gather
from harmonium._common.keys import fold
from harmonium._common.notices import literal
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._data.column_types import widened
from harmonium._data.encoding import Encoding
from harmonium._data.filling import completed, one_row
from harmonium._data.validation import (
    finite_floats,
    held_hidden,
    hidden_rows,
    rows_to_infer,
    rows_to_learn,
    state_blocks,
    weighted,
)
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import FilePath, feature_names, key_from
from harmonium._estimators.columns import WeightsMixin, remember_images
from harmonium._estimators.parameters import (
    checked_arrays,
    encoding_from,
    exported,
    family_parameters,
)
from harmonium._export.network import ForwardPass
from harmonium._io.limits import check_memory, check_weights
from harmonium._io.model_file import Record
from harmonium._io.pixels import ImageFormat
from harmonium._likelihood.partition import LogPartition
from harmonium._likelihood.pseudo import pseudo_log_likelihood
from harmonium._machine import Machine, Parameters
from harmonium._models.deep.link import LinkParameters
from harmonium._models.examples import Examples
from harmonium._models.rbm import scoring
from harmonium._models.rbm.couplings import couplings, factors
from harmonium._models.rbm.drawing import draw_at_temperature, with_hidden_held
from harmonium._models.rbm.fitted import FIXED_KEY, FittedRBM
from harmonium._rows import Rows
from harmonium._sampling.gibbs import gibbs
from harmonium._training.dataset import Dataset, data_digests
from harmonium._tuning.diagnosis import Diagnosis, diagnose
from harmonium._tuning.rbm import fit_chunk, fit_rbm
from harmonium._tuning.rbm_defaults import RBMSettings
from harmonium._units.layout import Layout


@dataclass(repr=False, eq=False)
class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, WeightsMixin[FittedRBM]):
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
    input_range : (low, high) or "auto", default="auto"
        The Bernoulli values that mean off and on. "auto" is (0, 255) for whole numbers that span
        exactly that range, and otherwise (0, 1).
    algorithm : {"auto", "pcd", "cd", "pt", "ptt"}, default="auto"
        Where training gets the model's samples: persistent chains, chains started at the data,
        parallel tempering, or trajectory tempering, which keeps clusters at their true weights.
        "auto" is "pcd". If that loses a cluster, and `n_iter` and the optimiser's settings are
        "auto" too, it trains again with "ptt".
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

    **The search.** With ``n_iter="auto"`` and 50 rows or more, short trials on four fifths of the
    rows are scored on the rest. A setting changes only for a gain of 1.5 standard errors. Together
    the trials make 15% of the fit's updates, or for a small model a few seconds' worth. The RBMs
    inside other models have no search.

    - `weight_decay` is multiplied by 4, or else divided, for as long as that helps.
    - ``l1 = 0.4 * variance / sqrt(rows)`` is then tried in its place.
    - ``n_components="auto"`` tries 256, then 64, 16 and 4, or else 1,024.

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
    numbers, or to a column's values if it has at most 20. New values are clipped half a range
    beyond those seen. Likelihoods clip nothing, and count the warp's Jacobian. `partial_fit` and
    `warm_start` widen the bounds, and keep the warp and the scale.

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

        Returns
        -------
        RBM

        Notes
        -----
        ``E(v, h) = U(v) + U(h) - h @ components @ v``. Each unit `x` adds ``-intercept * x`` to
        `U`, and by its family:

        - "bernoulli" (0 or 1), "spin" (-1 or +1) and "categorical" (one-hot): nothing more.
        - Visible "gaussian": ``precision * x**2 / 2``. By default, "precision" is 1.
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
        if isinstance(coding, Mapping) and "images" in coding:
            shape, *depth = (coding := dict(coding)).pop("images")
            remember_images(model, ImageFormat(tuple(shape), *depth))
        encoding = encoding_from(n_units, visible, categories, coding, model.input_range)
        names, width = (
            None if feature_names is None else list(feature_names),
            len(encoding.families),
        )
        if names is not None and not len(names) == len(set(map(str, names))) == width:
            raise ValueError(f"feature_names must be {width} different names, one for each column.")
        below, above = layouts = encoding.layout, Layout.uniform(model.hidden, n_hidden)
        arrays = arrays._replace(
            of_visible=family_parameters(visible_parameters, below, "visible_parameters"),
            of_hidden=family_parameters(
                hidden_parameters, above, "hidden_parameters", scales=False
            ),
        )
        fitted = FittedRBM(layouts, arrays)
        if base_intercept is not None:
            if (base := finite_floats(base_intercept, "base_intercept")).shape != (n_units,):
                raise ValueError(f"base_intercept must have shape {(n_units,)}, or be left out.")
            fitted.cache.valid_for(arrays).base = base
        make_fitted(model, encoding, names and list(map(str, names)), fitted)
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
        self._check_is_fitted()
        result = exported(self._fitted, self._encoding)
        if self._image_format:
            result["coding"]["images"] = list(self._image_format)
        return result | {"feature_names": feature_names(self)}

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sample_weight: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Train the model.

        After Ctrl-C the model is usable as far as it got. After an error it is as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            It may be memory-mapped.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.
        X_val : {array-like, sparse matrix} of shape (n_val, n_features), optional
            Rows for `history_` and early stopping. They are not trained on.
        callback : callable, optional
            Called with this model after each epoch. A true result stops the run.
        checkpoint : str or path-like, optional
            A file that is written as training goes, and resumed from if it holds this run.

        Returns
        -------
        self
        """
        afresh = not (self.warm_start and self.__sklearn_is_fitted__())
        optional = {"X_val": X_val, "callback": callback, "checkpoint": checkpoint}
        with self._fitting(afresh=afresh, **optional) as group:
            data = self._training_data(X, sample_weight, group, checkpoint)
            validation = self._more_rows(X_val, "X_val", group)
            key = fold(group.broadcast(key_from(self.random_state)), 0 if afresh else self.n_iter_)
            digests = partial(data_digests, data, validation)
            with self._run(group, callback, checkpoint, digests, key) as run:
                fit_rbm(
                    self._settings(RBMSettings),
                    Examples(data, validation=validation),
                    run,
                    afresh=afresh,
                )
        return self

    def partial_fit(
        self, X: ArrayLike, y: object = None, *, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Go once through a chunk of rows, keeping the chains and the optimiser for the next.

        A stream has no known end, so a schedule other than "constant" falls as one over the root
        of the number of updates.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts, beside the others in this chunk.

        Returns
        -------
        self
        """
        with self._fitting(afresh=False) as group:
            chunk = self._training_data(X, sample_weight, group)
            earlier = self._stored.training if self.__sklearn_is_fitted__() else None
            with self._run(group, key=earlier.key if earlier else None) as run:
                fit_chunk(self._settings(RBMSettings), chunk, run)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give the mean of each hidden unit: for a Bernoulli one, its probability of being on.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self._inference.map(self._rows(X), Machine.mean_h_from_v)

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

    def hidden_states(
        self, X: ArrayLike, *, threshold: float | None = None, random_state: Any = None
    ) -> np.ndarray:
        """Give each hidden unit's state: for a Bernoulli one, 0 or 1.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        threshold : float, optional
            Units whose probability is above it are on. By default, states are drawn.
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        allow.check("threshold", threshold, allow.NONE | allow.PROBABILITY)
        rows = self._rows(X)
        inference, hidden = self._inference, self._stored.layouts[1]
        if threshold is None:
            return inference.draw(
                rows, Machine.sample_h_from_v, hidden.width, key_from(random_state)
            )
        if hidden.continuous:
            raise ValueError(f"{hidden.family} units are not on or off. Leave threshold out.")
        off, on = hidden.blocks[0].family.support
        is_on = inference.map(rows, Machine.mean_h_from_v) > off + (on - off) * threshold
        return np.where(is_on, on, off).astype(rows.dtype)

    def reconstruct(self, X: ArrayLike) -> np.ndarray:
        """Go up to the hidden means, and down again to the visible ones.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return self._for_user(self._inference.map(self._rows(X), Machine.reconstruct))

    def reconstruction_error(self, X: ArrayLike) -> float:
        """Give the squared error of `reconstruct`, summed along a row and averaged over rows.

        It can fall while a model gets worse, so compare models by `score`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        float
        """
        return self._reconstruction_error(X)

    def complete(self, X: ArrayLike) -> Any:
        """Fill each missing cell with its mean given the row's others, or its likeliest category.

        Parameters
        ----------
        X : {array-like, DataFrame} of shape (n_samples, n_features)

        Returns
        -------
        {ndarray, DataFrame} of shape (n_samples, n_features)
            A copy, in which the observed cells are unchanged.
        """
        values = completed(self._rows(X), self._inference, self._encoding)
        return self._filled_in(X, values)

    def gibbs(self, X: ArrayLike, n_steps: int = 1, *, random_state: Any = None) -> np.ndarray:
        """Run a Gibbs chain from each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        n_steps : int, default=1
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The last visible states.
        """
        allow.check("n_steps", n_steps, allow.whole(1))
        rows = self._rows(X)
        states = self._inference.draw(
            rows, lambda m, v, key: gibbs(m, v, n_steps, key), rows.width, key_from(random_state)
        )
        values = self._encoding.decode(states, drawn=True)
        return self._encoding.labelled(values, feature_names(self), drawn=False)

    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Any = None,
        hidden: Mapping[int, float] | None = None,
        temperature: float = 1.0,
        method: str = "auto",
        return_swap_rates: bool = False,
        random_state: Any = None,
    ) -> Any:
        """Draw rows from the model, with each of its modes at its true weight.

        Parameters
        ----------
        n_samples : int, default=1
        given : array-like of shape (n_features,) or dict, optional
            Cells that every sample shares: one row with NaN where free, or some columns' values.
        hidden : dict, optional
            Hidden units to hold at fixed values, such as ``{3: 1.0}``.
        temperature : float, default=1.0
            Rows come from ``p(v) ** (1 / temperature)``, normalised, where `p` is conditional on
            `given` and `hidden`. Below 1, likely rows gain.
        method : {"auto", "pt"}, default="auto"
            "pt" is parallel tempering. "auto" draws exactly if a layer is small, or else along the
            trajectory of a model trained by "ptt", or else uses "pt".
        return_swap_rates : bool, default=False
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        samples : {ndarray, DataFrame} of shape (n_samples, n_features)
            A DataFrame if the columns have names.
        swap_rates : ndarray
            Only if asked for: one for each pair of temperatures, coldest first. Empty for other
            draws.

        Notes
        -----
        Tempering first fills a ladder of temperatures with 512 to 4,096 chains. The model keeps it
        in memory, also for its last 16 values of `given`, so later calls are quicker. They share
        its errors, so one large call weighs the modes better than many small ones. A swap rate
        below 0.05 brings a warning.

        At another `temperature`, draws are exact if the visible states are few. Otherwise at least
        512 ordinary draws are annealed to it, by resampling and Metropolis-Hastings steps. Above
        1 that takes longer, and a large model's draws may stay a little too likely.
        """
        allow.check("n_samples", n_samples, allow.whole(1))
        allow.check("method", method, allow.one_of("auto", "pt"))
        allow.check("temperature", temperature, allow.POSITIVE)
        self._check_is_fitted()
        key, encoding, rbm = key_from(random_state), self._encoding, self._fitted
        rbm = with_hidden_held(rbm, held_hidden(hidden, rbm.layouts[1]))
        held = np.full(encoding.layout.width, np.nan, np.float32)
        if given is not None:
            row = self._table(one_row(given, feature_names(self), self.n_features_in_), "given")
            held = rows_to_infer(row, encoding).read_dense(slice(1), np.float64)[0]
        jacobians = encoding.log_jacobians_at if encoding.warp else None
        units, rates = draw_at_temperature(
            rbm, self._device, held, n_samples, key, method, temperature, jacobians
        )
        if given is None:
            samples = self._for_user(units, drawn=True)
        else:
            cells = row.dense(slice(1))  # as they were given, without the rounding of a round trip
            values = np.where(np.isnan(cells), encoding.decode(units, drawn=True), cells)
            samples = encoding.labelled(values, feature_names(self), drawn=True)
        return (samples, rates) if return_swap_rates else samples

    def energy(self, V: ArrayLike, H: ArrayLike) -> np.ndarray:
        """Give `E(v, h)` for each pair of rows.

        Parameters
        ----------
        V : {array-like, sparse matrix} of shape (n_samples, n_features)
        H : {array-like, sparse matrix} of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        visible, hidden = self._whole_rows(V, "The energy", "V"), self._hidden_rows(H)
        if len(visible) != len(hidden):
            raise ValueError(
                f"V has {len(visible)} rows and H {len(hidden)}. Give as many of each."
            )
        dtype = visible.dtype
        with self._device.backend(dtype) as backend:
            machine = self._fitted.on(backend)
            parts = [
                machine.energy(
                    backend.states(visible.read(block, dtype)),
                    hidden.read_dense(block, dtype),
                )
                for block in self._inference.blocks(visible)
            ]
        return gather(parts, len(visible), dtype) + self._encoding.log_jacobians(visible)

    def free_energy(self, X: ArrayLike) -> np.ndarray:
        """Give `F(v)` for each row, where ``p(v) = exp(-F(v)) / Z``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        rows = rows_to_infer(self._table(X), self._encoding.unbounded)
        return -self._log_weights(rows, log_z=0.0)

    def log_partition(
        self,
        method: str = "auto",
        *,
        n_temperatures: int | None = None,
        n_chains: int | None = None,
        random_state: Any = None,
    ) -> LogPartition:
        """Give log Z. It is computed once, and `save` keeps it.

        Parameters
        ----------
        method : {"auto", "exact", "ais"}, default="auto"
            "auto" is exact if a layer has no more states than 25 binary units have.
        n_temperatures, n_chains : int, optional
            The size of the AIS run, by default 10,000 and 128, or after "ptt" 1,000 and 1,024.
            A larger run than the kept one replaces it, in `score` too.
        random_state : int, Generator or RandomState, optional
            Asks for a separate AIS run, which is not kept.

        Returns
        -------
        LogPartition
            A named tuple of `value`, `std_error`, `method` and `effective_sample_size`.
        """
        self._check_is_fitted()
        allow.check("method", method, allow.one_of("auto", "exact", "ais"))
        allow.check("n_temperatures", n_temperatures, allow.NONE | allow.whole(2))
        allow.check("n_chains", n_chains, allow.NONE | allow.whole(2))
        key = None if random_state is None else key_from(random_state)
        return scoring.log_partition(
            self._fitted, self._device, method, n_temperatures, n_chains, key
        )

    def score_samples(self, X: ArrayLike, *, method: str = "auto") -> np.ndarray:
        """Give each row's log-likelihood, in nats.

        It is that of the observed cells. Gaussian ones count as a density, in the user's units.
        For a row with grey values, it is a lower bound on the mean over binary rows drawn from it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        method : {"auto", "exact", "ais", "reverse_ais"}, default="auto"
            See `log_partition`. Reverse AIS errs low where AIS errs high. It runs chains for each
            row, which must have no grey values, so give it a few hundred.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        allow.check("method", method, allow.one_of("auto", "exact", "ais", "reverse_ais"))
        if method != "reverse_ais":
            return self._log_weights(self._rows(X, strict=True), self.log_partition(method).value)
        rows = self._whole_rows(X, "Reverse AIS", strict=True)
        states = np.concatenate(list(state_blocks(rows, "Reverse AIS")))
        scores = scoring.reverse_ais(self._fitted, self._device, states)
        return scores.astype(rows.dtype) - self._encoding.log_jacobians(rows)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the mean of `score_samples`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean(dtype=np.float64))

    def pseudo_log_likelihood(self, X: ArrayLike) -> np.ndarray:
        """Give, for each row, the sum over all columns of ``log p(column | the others)``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        rows = self._whole_rows(X, "The pseudo-likelihood", strict=True)
        return self._inference.map(rows, pseudo_log_likelihood) - self._encoding.log_jacobians(rows)

    def kl_divergence(self, X: ArrayLike) -> float:
        """Give the Kullback-Leibler divergence from the rows' frequencies to the model, in nats.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Discrete rows.

        Returns
        -------
        float
        """
        rows = self._whole_rows(X, "The KL divergence", strict=True)
        if rows.layout.continuous:
            raise ValueError("The KL divergence needs discrete columns. Use score instead.")
        states = state_blocks(rows, "The KL divergence")
        counts = Counter(row.tobytes() for x in states for row in np.packbits(x > 0, axis=1))
        shares = np.array(list(counts.values())) / counts.total()
        return float(shares @ np.log(shares)) - self.score(X)

    def couplings(self, X: ArrayLike, *, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Give the pair couplings `J` around these rows, as in ``log p(v) = v'Jv / 2 + a'v + ...``.

        Each hidden unit adds ``W[i] * W[j] * mean(Var(h | v))``: the second-order term, which is
        exact for a Gaussian unit. Among its 32 largest weights to bits or spins, it adds instead
        the exact joint effect of two flips, averaged over up to 1,000 rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The model's columns must be discrete.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        ndarray of shape (n_units, n_units)
            In the order of `visible_names_`, and in the data's own coding, such as -1 and +1. It is
            symmetric, and zero within a column. Over a column's categories, it sums to zero.
        """
        self._check_is_fitted()
        layout = self._encoding.layout
        if layout.continuous:
            raise ValueError(
                "Couplings need discrete columns, and this model has Gaussian ones. Leave those "
                "out, or mark them in visible as 'categorical'."
            )
        work = f"A table of couplings between {layout.width:,} units"
        check_memory(16 * layout.width**2, work, "Fit a model of fewer columns.")
        result = couplings(self._fitted, self._device, weighted_rows(self, X, sample_weight))
        scales = self._encoding.scale.repeat(layout.sizes)
        return np.divide(result, np.outer(scales, scales), out=result)

    def diagnose(self, X: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Diagnosis:
        """Compare fresh samples with rows of data, and name any fault of the model.

        It is repeatable, and takes about as long as two runs each of `sample` and of AIS.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            At least 100 rows, of which up to 2,000 are used. Only training rows can show copying.
        sample_weight : array-like of shape (n_samples,), optional
            As in `fit`.

        Returns
        -------
        Diagnosis
            A record of the measures, and of `problems`: sentences that each give a fix.

        Notes
        -----
        These are the problems. `fit` itself looks for the first six, with rougher samples. For the
        first four it needs 100 rows, 300 updates, at most 41,943 visible units, and not the
        textbook recipe. Each limit is on top of the noise of so few rows and samples.

        - Two runs of the sampler differ by a total variation of 0.3.
        - The clusters' shares are off by a total variation of 0.2, or one of about 5% is lost.
        - The means are off by 0.2 standard deviations.
        - Samples lack half of the correlation in the principal directions, or `pair_correlation`
          is 0.35 below what a perfect model would get.
        - A penalty that you chose has erased over three quarters of the hidden units.
        - The model is no better than independent columns.
        - One Gaussian of the numbers is better by half a nat.
        - Overfitting: validation rows score below training rows by more than the model gains.
        - Copying: samples are less than half as far from their nearest row as other rows are.
        - Reverse AIS is clearly more than 2 nats below AIS.
        """
        data = weighted(self._rows(X, strict=True), sample_weight, SINGLE_PROCESS)
        return diagnose(self._fitted, self._settings(RBMSettings), data, self._device, FIXED_KEY)

    @property
    def visible_variance_(self) -> np.ndarray:
        self._check_is_fitted()
        layout, variance = self._encoding.layout, np.full(self.n_features_in_, np.nan)
        if (precision := self._stored.parameters.of_visible.get("precision")) is not None:
            is_gaussian = layout.families == "gaussian"
            precision = precision[layout.units_of("gaussian")]
            variance[is_gaussian] = self._encoding.slopes[is_gaussian] ** 2 / precision
        return variance

    def _forward_pass(self) -> ForwardPass:
        return ForwardPass([LinkParameters.upward(self._fitted.parameters)], self._fitted.hidden)

    def _check_params(self) -> None:
        super()._check_params()
        if self.sparsity_target not in (None, "auto") and self.hidden != "bernoulli":
            raise ValueError("sparsity_target needs hidden='bernoulli'. Leave one of them out.")

    def _whole_rows(self, X: Any, needed_by: str, name: str = "X", *, strict: bool = False) -> Rows:
        table = self._table(X, name)
        table.refuse_missing(f"{needed_by} needs whole rows: use score_samples, or complete first.")
        return rows_to_infer(table, self._encoding.unbounded, strict=strict)

    def _log_weights(self, rows: Rows, log_z: float) -> np.ndarray:
        scores = self._inference.log_likelihoods(rows, lambda m, v: -m.free_energy(v) - log_z)
        return scores - self._encoding.log_jacobians(rows)

    def _hidden_rows(self, H: ArrayLike) -> Rows:
        return hidden_rows(H, self._fitted.layouts[1])

    def _training_data(
        self, X: Any, sample_weight: Any, group: ProcessGroup, checkpoint: FilePath | None = None
    ) -> Dataset:
        """Check `X`. A fresh model learns its columns from it."""
        if self.__sklearn_is_fitted__():
            hidden = self._stored.layouts[1]
            for name, had in ("n_components", hidden.width), ("hidden", hidden.family):
                if getattr(self, name) not in (had, "auto"):
                    raise ValueError(
                        f"{name}={literal(getattr(self, name))}, but the model being continued has "
                        f"{had!r}. Set it back, or start afresh with fit and warm_start=False."
                    )
            table = self._read(X, self._encoding.categories, "X", group)
            self._encoding = widened(self._encoding, table)
        else:
            table = self._learn_columns(X, self.visible, self.input_range, group)
            check_weights(self._encoding.layout.width * self._settings(RBMSettings).width)
        self._follow(checkpoint, group)
        return weighted(rows_to_learn(table, self._encoding), sample_weight, group)

    def _current(self) -> FittedRBM:
        own = self.components_.T, self.intercept_visible_, self.intercept_hidden_
        parameters = Parameters(*own, *self._stored.parameters[3:])
        return replace(self._stored, parameters=parameters, history=self.history_)

    def _set_fitted(self, fitted: FittedRBM) -> None:
        super()._set_fitted(fitted)
        weights, self.intercept_visible_, self.intercept_hidden_, *_ = fitted.parameters
        self.components_ = weights.T
        if fitted.training:
            self.swap_rates_ = fitted.training.learner.get("swap_rates", np.empty(0))

    def _origin(self) -> str | None:
        return self._current().parameters.digest() if self.__sklearn_is_fitted__() else None

    def _set_state(self, state: Record) -> None:
        self._set_fitted(FittedRBM.from_record(state, self._encoding.layout))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def settings_of(rbm: RBM) -> RBMSettings:
    """Its parameters, checked."""
    rbm._check_params()
    return rbm._settings(RBMSettings)


def weighted_rows(rbm: RBM, X: Any, sample_weight: ArrayLike | None) -> Dataset:
    return weighted(rbm._rows(X), sample_weight, SINGLE_PROCESS)


def coupling_factors(rbm: RBM, data: Dataset) -> np.ndarray:
    return factors(rbm._fitted, rbm._device, data)


def make_fitted(rbm: RBM, encoding: Encoding, names: list[str] | None, fitted: FittedRBM) -> None:
    if names:
        rbm.feature_names_in_ = np.array(names, dtype=object)
    rbm._set_encoding(encoding)
    rbm._set_fitted(fitted)
