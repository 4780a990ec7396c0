"""The public face of the RBM: parameters, methods and their documentation."""

import os
from collections import Counter
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.blocks import gather
from harmonium._engine.keys import fold
from harmonium._engine.likelihood.completions import Completions
from harmonium._engine.likelihood.exact import enumeration_cost
from harmonium._engine.likelihood.partition import LogPartition
from harmonium._engine.likelihood.pseudo import pseudo_log_likelihood
from harmonium._engine.machine import Machine, Parameters
from harmonium._engine.rows import Rows
from harmonium._engine.sampling.gibbs import gibbs
from harmonium._engine.training.batches import Dataset
from harmonium._engine.units.layout import Layout
from harmonium._estimators import inputs
from harmonium._estimators import settings as allow
from harmonium._estimators.base import Estimator
from harmonium._estimators.encoding import Encoding
from harmonium._estimators.families import resolve_range
from harmonium._estimators.gaps import GapModel, with_gaps_filled
from harmonium._estimators.rbm import drawing, fitting, scoring
from harmonium._estimators.rbm.job import RESOLVED, Memory
from harmonium._estimators.runtime import key_from
from harmonium._io.model_file import Record


class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A restricted Boltzmann machine.

    Each "auto" is chosen from the data, and can be read after `fit` with a trailing underscore.
    A missing cell (NaN) is integrated out, in training and in inference.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    visible : {"auto", "bernoulli", "spin", "gaussian", "categorical"} or dict, default="auto"
        Family of the visible units, or a dict from some columns to theirs. "auto" is Bernoulli for
        values from 0 to 1 and for pixels, spin for -1 and +1, categorical for text, and otherwise
        Gaussian. A Bernoulli value between off and on is the probability that the unit is on.
    hidden : {"bernoulli", "spin", "gaussian", "relu"}, default="bernoulli"
        Family of the hidden units.
    input_range : (low, high) or "auto", default="auto"
        The Bernoulli values that mean off and on. "auto" is (0, 255) for whole numbers that span
        exactly that range, and otherwise (0, 1).
    algorithm : {"pcd", "cd", "pt"}, default="pcd"
        Where training gets the model's samples: persistent chains, chains started at the data, or
        parallel tempering.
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
    l1 : float, default=0.0
        And less ``l1 * sum(abs(W))``.
    sparsity_target : float, optional
        A mean activity towards which each hidden unit is pulled.
    batch_size : int or "auto", default="auto"
        Most rows in a batch. An epoch is split into batches of equal size.
    n_iter : int or "auto", default="auto"
        Epochs.
    early_stopping : bool, default=False
        Whether to stop once the validation rows' pseudo-likelihood has ceased to improve, and keep
        the best weights. Without `X_val`, a tenth of the rows (at most 2,000) is held out.
    warm_start : bool, default=False
        Whether `fit` goes on from the present weights.
    device : {"cpu", "cuda", "cuda:N", "mps", "torch:cpu"}, default="cpu"
        All but the first need PyTorch. Results are NumPy arrays on any device.
    n_threads : int, optional
        By default, all cores. On "cpu", it does not change the trained model.
    random_state : int, Generator or RandomState, optional
        Seeds training. Methods that draw take their own.
    verbose : int, default=0
        If set, progress goes to standard error.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_units)
        A categorical column has a unit for each category, and any other column one. Gaussian units
        see standardised values.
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
    """

    _allowed: ClassVar = {
        "n_components": allow.whole(1),
        "visible": allow.VISIBLE,
        "hidden": allow.one_of("bernoulli", "spin", "gaussian", "relu"),
        "input_range": allow.AUTO | allow.RANGE,
        "algorithm": allow.one_of("pcd", "cd", "pt"),
        "n_gibbs_steps": allow.AUTO | allow.whole(1),
        "n_chains": allow.AUTO | allow.whole(1),
        "centered": allow.FLAG,
        "optimizer": allow.one_of("auto", "sgd", "rmsprop", "adam"),
        "learning_rate": allow.AUTO | allow.POSITIVE,
        "schedule": allow.one_of("auto", "constant", "linear", "cosine"),
        "momentum": allow.AUTO | allow.BELOW_ONE,
        "weight_decay": allow.AUTO | allow.NOT_NEGATIVE,
        "l1": allow.NOT_NEGATIVE,
        "sparsity_target": allow.NONE | allow.SHARE,
        "batch_size": allow.AUTO | allow.whole(1),
        "n_iter": allow.AUTO | allow.whole(1),
        "early_stopping": allow.FLAG,
        "warm_start": allow.FLAG,
        **allow.COMMON,
    }

    def __init__(
        self,
        n_components: int = 256,
        *,
        visible: str | dict[Any, str] = "auto",
        hidden: str = "bernoulli",
        input_range: tuple[float, float] | str = "auto",
        algorithm: str = "pcd",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        centered: bool = True,
        optimizer: str = "auto",
        learning_rate: float | str = "auto",
        schedule: str = "auto",
        momentum: float | str = "auto",
        weight_decay: float | str = "auto",
        l1: float = 0.0,
        sparsity_target: float | None = None,
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        early_stopping: bool = False,
        warm_start: bool = False,
        device: str = "cpu",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.visible = visible
        self.hidden = hidden
        self.input_range = input_range
        self.algorithm = algorithm
        self.n_gibbs_steps = n_gibbs_steps
        self.n_chains = n_chains
        self.centered = centered
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.l1 = l1
        self.sparsity_target = sparsity_target
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.early_stopping = early_stopping
        self.warm_start = warm_start
        self.device = device
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_parameters(
        cls,
        components: ArrayLike,
        intercept_visible: ArrayLike,
        intercept_hidden: ArrayLike,
        **params: Any,
    ) -> Self:
        """Make a fitted Bernoulli model from copies of the given arrays.

        Parameters
        ----------
        components : array-like of shape (n_components, n_features)
        intercept_visible : array-like of shape (n_features,)
        intercept_hidden : array-like of shape (n_components,)
        **params
            Other parameters of `RBM`. With ``warm_start=True``, `fit` goes on from the arrays.

        Returns
        -------
        RBM
        """
        weights, visible, hidden = (
            inputs.finite_floats(values, name)
            for values, name in (
                (components, "components"),
                (intercept_visible, "intercept_visible"),
                (intercept_hidden, "intercept_hidden"),
            )
        )
        if weights.shape != (hidden.size, visible.size) or not weights.size:
            raise ValueError(
                f"components must have shape (hidden, visible), which the intercepts make "
                f"{(hidden.size, visible.size)}, not {weights.shape}. Is it transposed?"
            )
        model = cls(**{"n_components": hidden.size, **params})
        model._check_params()
        if model.n_components != hidden.size:
            raise ValueError(f"The arrays have {hidden.size} hidden units. Leave n_components out.")
        if model.visible not in ("auto", "bernoulli") or model.hidden != "bernoulli":
            raise ValueError("from_parameters makes Bernoulli units. Leave visible and hidden out.")
        model._set_parameters(Parameters(weights.T, visible.ravel(), hidden.ravel()))
        model._set_encoding(
            Encoding.bernoulli(visible.size, *resolve_range(None, model.input_range))
        )
        model._hidden_layout = Layout.uniform("bernoulli", hidden.size)
        model.history_, model.n_iter_, model._memory = {}, 0, None
        return model

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sample_weight: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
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
        self._check_params()
        allow.check("callback", callback, allow.NONE | allow.CALLABLE)
        afresh = not (self.warm_start and self.__sklearn_is_fitted__())
        with self._fitting(X_val=X_val, callback=callback, checkpoint=checkpoint):
            data = fitting.training_data(self, X, sample_weight, afresh=afresh)
            validation = None if X_val is None else Dataset(self._more_rows(X_val, "X_val"))
            fitting.fit(self, data, validation, callback, checkpoint, afresh=afresh)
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
        self._check_params()
        afresh = not self.__sklearn_is_fitted__()
        with self._fitting():
            chunk = fitting.training_data(self, X, sample_weight, afresh=afresh)
            fitting.partial_fit(self, chunk, afresh=afresh)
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
        return self._map(self._rows(X), Machine.mean_h_from_v)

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
        return self._for_user(self._map(self._hidden_rows(H), Machine.mean_v_from_h))

    def hidden_states(
        self, X: ArrayLike, *, threshold: float | None = None, random_state: Any = None
    ) -> np.ndarray:
        """Give each hidden unit's state: for a Bernoulli one, 0 or 1.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        threshold : float, optional
            Units whose chance of being on is above it are on. By default, states are drawn.
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        allow.check("threshold", threshold, allow.NONE | allow.PROBABILITY)
        rows = self._rows(X)
        if threshold is None:
            return self._draw(rows, Machine.sample_h_from_v, len(self.components_), random_state)
        if self._layouts[1].continuous:
            raise ValueError(f"{self._hidden_family} units are not on or off. Leave threshold out.")
        off = -1 if self._hidden_family == "spin" else 0
        limit = off + (1 - off) * threshold
        return np.where(self._map(rows, Machine.mean_h_from_v) > limit, 1, off).astype(rows.dtype)

    def reconstruct(self, X: ArrayLike) -> np.ndarray:
        """Go up to the hidden means, and down again to the visible ones.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return self._for_user(self._map(self._rows(X), Machine.reconstruct))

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
        return self._mean_squared_error(X)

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
        values = self._filled(self._rows(X))
        return with_gaps_filled(X, self._encoding.decode(values), self._encoding)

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
        states = self._draw(
            rows, lambda m, v, key: gibbs(m, v, n_steps, key), rows.width, random_state
        )
        return self._for_user(states)

    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Any = None,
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
        method : {"auto", "pt"}, default="auto"
            "pt" is parallel tempering. "auto" draws exactly if a layer is small, else uses "pt".
        return_swap_rates : bool, default=False
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        samples : {ndarray, DataFrame} of shape (n_samples, n_features)
            A DataFrame if the columns have names.
        swap_rates : ndarray
            Only if asked for: one for each pair of temperatures, coldest first. Empty for exact
            draws.
        """
        allow.check("n_samples", n_samples, allow.whole(1))
        allow.check("method", method, allow.one_of("auto", "pt"))
        check_is_fitted(self)
        key, encoding = key_from(random_state), self._encoding
        if given is None:
            units, rates = drawing.draw_units(self, n_samples, key, method)
            samples = self._for_user(units, drawn=True)
        else:
            row = self._table(drawing.one_row(given, self._names, self.n_features_in_), "given")
            held = inputs.rows_to_infer(row, encoding).read_dense(slice(1), np.float64)[0]
            units, rates = drawing.draw_given(self, held, n_samples, key, method)
            cells = row.dense(slice(1))  # as they were given, without the rounding of a round trip
            values = np.where(np.isnan(cells), encoding.decode(units), cells)
            samples = encoding.labelled(values, self._names, drawn=True)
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
        with self._engine(dtype) as machine:
            parts = [
                machine.energy(
                    machine.backend.states(visible.read(block, dtype)),
                    hidden.read_dense(block, dtype),
                )
                for block in self._blocks(visible)
            ]
        return np.concatenate(parts, dtype=dtype) + self._encoding.log_jacobian

    def free_energy(self, X: ArrayLike) -> np.ndarray:
        """Give `F(v)` for each row, where ``p(v) = exp(-F(v)) / Z``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return -self._log_weights(self._rows(X), log_z=0.0)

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
            The size of the AIS run, by default 10,000 and 128. A larger run than the kept one
            replaces it, in `score` too.
        random_state : int, Generator or RandomState, optional
            Asks for a separate AIS run, which is not kept.

        Returns
        -------
        LogPartition
            A named tuple of `value`, `std_error`, `method` and `effective_sample_size`.
        """
        check_is_fitted(self)
        allow.check("method", method, allow.one_of("auto", "exact", "ais"))
        allow.check("n_temperatures", n_temperatures, allow.NONE | allow.whole(2))
        allow.check("n_chains", n_chains, allow.NONE | allow.whole(2))
        enumerable = enumeration_cost(*self._layouts) < np.inf
        if method == "exact" or (method == "auto" and enumerable):
            return scoring.exact_partition(self)
        key = None if random_state is None else key_from(random_state)
        return scoring.ais_partition(self, n_temperatures, n_chains, key)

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
        states = np.concatenate(list(inputs.state_blocks(rows, "Reverse AIS")))
        return scoring.reverse_ais(self, states).astype(rows.dtype) - self._encoding.log_jacobian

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
        return self._map(rows, pseudo_log_likelihood) - self._encoding.log_jacobian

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
        states = inputs.state_blocks(rows, "The KL divergence")
        counts = Counter(row.tobytes() for x in states for row in np.packbits(x > 0, axis=1))
        shares = np.array(list(counts.values())) / counts.total()
        return float(shares @ np.log(shares)) - self.score(X)

    @property
    def visible_variance_(self) -> np.ndarray:
        check_is_fitted(self)
        layout, variance = self._encoding.layout, np.full(self.n_features_in_, np.nan)
        if self._precision is not None:
            is_gaussian = layout.families == "gaussian"
            precision = self._precision[layout.units_of("gaussian")]
            variance[is_gaussian] = self._encoding.scale[is_gaussian] ** 2 / precision
        return variance

    def _check_params(self) -> None:
        super()._check_params()
        if self.sparsity_target is not None and self.hidden != "bernoulli":
            raise ValueError("sparsity_target needs hidden='bernoulli'. Leave one of them out.")

    def _whole_rows(self, X: Any, needed_by: str, name: str = "X", *, strict: bool = False) -> Rows:
        table = self._table(X, name)
        table.refuse_gaps(f"{needed_by} needs whole rows: use score_samples, or complete first.")
        return inputs.rows_to_infer(table, self._encoding, strict=strict)

    def _log_weights(self, rows: Rows, log_z: float) -> np.ndarray:
        scores = self._map(rows, lambda m, v: -m.free_energy(v) - log_z, Completions.marginal)
        return scores - self._log_jacobians(rows)

    def _gap_model(self) -> GapModel:
        return GapModel(self._parameters(), self._layouts, scoring.base_of(self))

    def _hidden_rows(self, H: ArrayLike) -> Rows:
        check_is_fitted(self)
        return inputs.hidden_rows(H, self._layouts[1])

    def _draw(self, rows: Rows, draw: Callable[..., Any], width: int, seed: Any) -> np.ndarray:
        key = key_from(seed)
        read = self._filled(rows, fold(key, "gaps")).__getitem__ if rows.has_gaps else rows.read
        with self._engine() as machine:
            backend = machine.backend
            parts = (
                draw(machine, backend.states(read(block)), fold(key, block.start))
                for block in self._blocks(rows)
            )
            dense = (backend.dense(part, width) for part in parts)
            return gather(dense, len(rows), rows.dtype)

    @property
    def _layouts(self) -> tuple[Layout, Layout]:
        return self._encoding.layout, self._hidden_layout

    @property
    def _hidden_family(self) -> str:
        return str(self._hidden_layout.families[0])

    @property
    def _first_weights(self) -> np.ndarray:
        return self.components_

    @property
    def _hidden_layouts(self) -> list[Layout]:
        return [self._hidden_layout]

    @property
    def _widest(self) -> int:
        return max(self.components_.shape)

    def _on(self, backend: Backend) -> Machine:
        return Machine.on(backend, self._parameters(), self._layouts)

    def _parameters(self) -> Parameters:
        biases = self.intercept_visible_, self.intercept_hidden_
        return Parameters(self.components_.T, *biases, self._precision)

    def _set_parameters(self, parameters: Parameters) -> None:
        weights, self.intercept_visible_, self.intercept_hidden_, self._precision = parameters
        self.components_ = weights.T
        self._known = scoring.Known()

    def _state(self) -> Record:
        trained = [f"{name}_" for name in (*RESOLVED, "swap_rates")] if self._memory else []
        return {
            "components": self.components_,
            "intercept_visible": self.intercept_visible_,
            "intercept_hidden": self.intercept_hidden_,
            "precision": self._precision,
            "hidden": self._hidden_family,
            "attributes": {name: getattr(self, name) for name in ("n_iter_", *trained)},
            "history": {name: np.array(values) for name, values in self.history_.items()},
            "memory": self._memory and vars(self._memory),
            "known": scoring.known(self).record(),
        }

    def _set_state(self, state: Record) -> None:
        biases = state["intercept_visible"], state["intercept_hidden"]
        self._set_parameters(Parameters(state["components"].T, *biases, state["precision"]))
        self._hidden_layout = Layout.uniform(state["hidden"], len(self.components_))
        self.__dict__.update(state["attributes"])
        self.history_ = {name: values.tolist() for name, values in state["history"].items()}
        self._memory = state["memory"] and Memory(**state["memory"])
        self._known = scoring.Known.from_record(state["known"])

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
