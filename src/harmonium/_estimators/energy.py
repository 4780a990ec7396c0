"""What `RBM` and `BoltzmannMachine` share: one energy, from which rows are scored and drawn."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from harmonium._common.blocks import gather
from harmonium._common.keys import fold
from harmonium._common.limits import check_memory
from harmonium._common.notices import literal
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._data.column_types import widened
from harmonium._data.filling import completed, one_row
from harmonium._data.validation import (
    held_hidden,
    hidden_rows,
    rows_to_infer,
    rows_to_learn,
    state_blocks,
    weighted,
)
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import FilePath, feature_names, key_from
from harmonium._estimators.columns import NamedUnitsMixin
from harmonium._likelihood.partition import LogPartition
from harmonium._likelihood.pseudo import pseudo_log_likelihood
from harmonium._machine import Machine, Parameters
from harmonium._models.examples import Examples
from harmonium._models.rbm import scoring
from harmonium._models.rbm.couplings import couplings, factors, summing_to_zero
from harmonium._models.rbm.drawing import draw_at_temperature, with_hidden_held
from harmonium._models.rbm.fitted import FIXED_KEY, FittedRBM
from harmonium._rows import Rows
from harmonium._sampling.gibbs import gibbs
from harmonium._training.dataset import Dataset, data_digests
from harmonium._training.run import Run
from harmonium._tuning.diagnosis import Diagnosis, diagnose

R = TypeVar("R", bound=FittedRBM)


class EnergyModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NamedUnitsMixin[R]):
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
        """
        afresh = not (self.warm_start and self.__sklearn_is_fitted__())
        optional = {"X_val": X_val, "callback": callback, "checkpoint": checkpoint}
        with self._fitting(afresh=afresh, **optional) as group:
            data = self._training_data(X, sample_weight, group, checkpoint)
            validation = self._more_rows(X_val, "X_val", group)
            key = fold(group.broadcast(key_from(self.random_state)), 0 if afresh else self.n_iter_)
            digests = partial(data_digests, data, validation)
            with self._run(group, callback, checkpoint, digests, key) as run:
                self._train(Examples(data, validation=validation), run, afresh=afresh)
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
        """
        with self._fitting(afresh=False) as group:
            chunk = self._training_data(X, sample_weight, group)
            earlier = self._stored.training if self.__sklearn_is_fitted__() else None
            with self._run(group, key=earlier.key if earlier else None) as run:
                self._train_chunk(chunk, run)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give the mean of each hidden unit: for a Bernoulli one, its probability of being on.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        self._check_has_hidden()
        return self._inference.map(self._rows(X), Machine.mean_h_from_v)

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
        self._check_has_hidden()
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

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return self._for_user(self._inference.map(self._rows(X), lambda m, v: m.reconstruct(v)))

    def reconstruction_error(self, X: ArrayLike) -> float:
        """Give the squared error of `reconstruct`, summed along a row and averaged over rows.

        It can fall while a model gets worse, so compare models by `score`.
        """
        return self._reconstruction_error(X)

    def complete(self, X: ArrayLike) -> Any:
        """Fill each missing cell with its mean given the row's others, or its likeliest category.

        Returns
        -------
        {ndarray, DataFrame} of shape (n_samples, n_features)
            A copy, in which the observed cells are unchanged.
        """
        values = completed(self._rows(X), self._inference, self._encoding)
        return self._filled_in(X, values)

    def gibbs(self, X: ArrayLike, n_steps: int = 1, *, random_state: Any = None) -> np.ndarray:
        """Run a Gibbs chain from each row.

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
            "pt" is parallel tempering. "auto" draws exactly if a layer is small, or else along any
            path that `fit` kept to weigh clusters, or else uses "pt".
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

        At another `temperature`, draws are exact if the visible states are few. Otherwise two runs
        of at least 256 draws are annealed to it, by resampling and Metropolis-Hastings steps. Below
        1, a model with many hidden units may miss a mode that is rare at 1. A warning comes if the
        runs disagree, or if chains from random starts find such a mode.
        """
        allow.check("n_samples", n_samples, allow.whole(1))
        allow.check("method", method, allow.one_of("auto", "pt"))
        allow.check("temperature", temperature, allow.POSITIVE)
        self._check_is_fitted()
        key, encoding = key_from(random_state), self._encoding
        rbm = with_hidden_held(self._fitted, held_hidden(hidden, self._stored.layouts[1]))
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
        """Give `F(v)` for each row, where ``p(v) = exp(-F(v)) / Z``."""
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
        """
        allow.check("method", method, allow.one_of("auto", "exact", "ais", "reverse_ais"))
        if method != "reverse_ais":
            return self._log_weights(self._rows(X, strict=True), self.log_partition(method).value)
        rows = self._whole_rows(X, "Reverse AIS", strict=True)
        states = np.concatenate(list(state_blocks(rows, "Reverse AIS")))
        scores = scoring.reverse_ais(self._fitted, self._device, states)
        return scores.astype(rows.dtype) - self._encoding.log_jacobians(rows)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the mean of `score_samples`."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def pseudo_log_likelihood(self, X: ArrayLike) -> np.ndarray:
        """Give, for each row, the sum over all columns of ``log p(column | the others)``."""
        rows = self._whole_rows(X, "The pseudo-likelihood", strict=True)
        return self._inference.map(rows, pseudo_log_likelihood) - self._encoding.log_jacobians(rows)

    def kl_divergence(self, X: ArrayLike) -> float:
        """Give the Kullback-Leibler divergence from the rows' frequencies to the model, in nats.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Discrete rows.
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
        the exact joint effect of two flips, averaged over up to 1,000 rows. A `BoltzmannMachine`
        adds its `couplings_`.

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
        if (direct := direct_couplings(self)) is not None:
            result += summing_to_zero(summing_to_zero(direct, layout).T, layout)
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
        return diagnose(self._fitted, self, data, self._device, FIXED_KEY)

    def _train(self, examples: Examples, run: Run[R], *, afresh: bool) -> None:
        raise NotImplementedError

    def _train_chunk(self, chunk: Dataset, run: Run[R]) -> None:
        raise NotImplementedError

    def _check_size(self) -> None:
        """Refuse columns whose model could not be trained."""
        raise NotImplementedError

    def _whole_rows(self, X: Any, needed_by: str, name: str = "X", *, strict: bool = False) -> Rows:
        table = self._table(X, name)
        table.refuse_missing(f"{needed_by} needs whole rows: use score_samples, or complete first.")
        return rows_to_infer(table, self._encoding.unbounded, strict=strict)

    def _log_weights(self, rows: Rows, log_z: float) -> np.ndarray:
        scores = self._inference.log_likelihoods(rows, lambda m, v: -m.free_energy(v) - log_z)
        return scores - self._encoding.log_jacobians(rows)

    def _hidden_rows(self, H: ArrayLike) -> Rows:
        self._check_has_hidden()
        return hidden_rows(H, self._fitted.layouts[1])

    def _check_has_hidden(self) -> None:
        self._check_is_fitted()
        if not len(self.components_):
            raise ValueError("This model has no hidden units. Train it with n_components above 0.")

    def _training_data(
        self, X: Any, sample_weight: Any, group: ProcessGroup, checkpoint: FilePath | None = None
    ) -> Dataset:
        """Check `X`. A fresh model learns its columns from it."""
        if self.__sklearn_is_fitted__():
            self._check_can_continue()
            table = self._read(X, self._encoding.categories, "X", group)
            self._encoding = widened(self._encoding, table)
        else:
            table = self._learn_columns(X, self.visible, self.input_range, group)
            self._check_size()
        self._follow(self._checkpointed(checkpoint, group), table)
        return weighted(rows_to_learn(table, self._encoding), sample_weight, group)

    def _check_can_continue(self) -> None:
        """Refuse parameters that contradict the fitted model."""
        hidden = self._stored.layouts[1]
        fixed: dict[str, object] = {"n_components": hidden.width, "hidden": hidden.family}
        if self._encoding.layout.continuous:
            fixed["covariance_type"] = self._stored.covariance_type
        if self._stored.is_full:
            fixed |= {"algorithm": "pcd", "sparsity_target": None}
        for name, had in fixed.items():
            if getattr(self, name, had) not in (had, "auto"):
                raise ValueError(
                    f"{name}={literal(getattr(self, name))}, but the model being continued has "
                    f"{had!r}. Set it back, or start afresh with fit and warm_start=False."
                )

    def _current(self) -> R:
        own = self.components_.T, self.intercept_visible_, self.intercept_hidden_
        parameters = Parameters(*own, *self._stored.parameters[3:])
        return replace(self._stored, parameters=parameters, history=self.history_)

    def _set_fitted(self, fitted: R) -> None:
        super()._set_fitted(fitted)
        weights, self.intercept_visible_, self.intercept_hidden_, *_ = fitted.parameters
        self.components_ = weights.T

    def _origin(self) -> str | None:
        return self._current().parameters.digest() if self.__sklearn_is_fitted__() else None

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def weighted_rows(rbm: EnergyModel, X: Any, sample_weight: ArrayLike | None) -> Dataset:
    return weighted(rbm._rows(X), sample_weight, SINGLE_PROCESS)


def coupling_factors(rbm: EnergyModel, data: Dataset) -> np.ndarray:
    return factors(rbm._fitted, rbm._device, data)


def direct_couplings(model: EnergyModel) -> np.ndarray | None:
    """The couplings that do not go through hidden units, if the model has any."""
    return getattr(model, "couplings_", None)
