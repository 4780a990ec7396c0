"""What the estimators that are made of RBMs share. They show those as `layers_`."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from harmonium._common.keys import fold
from harmonium._common.limits import check_weights
from harmonium._common.notices import warn
from harmonium._data.encoding import Encoding
from harmonium._data.validation import rows_to_learn, weighted
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import Estimator, FilePath, feature_names, fitted_of, record_of
from harmonium._estimators.columns import ColumnEstimator, encoding_of, remember_images
from harmonium._estimators.loading import estimator_from
from harmonium._estimators.rbm import RBM, make_fitted, settings_of
from harmonium._io.model_file import Record
from harmonium._models.dbm.model import FittedDBM
from harmonium._models.deep.stack import FittedDBN, GivenLayers, Stack, stack_from
from harmonium._models.examples import Examples
from harmonium._models.rbm.fitted import FIXED_KEY, FittedRBM
from harmonium._models.rbm.scoring import log_partition
from harmonium._training.checkpoint import NO_PART_OF_A_RUN
from harmonium._training.dataset import data_digests
from harmonium._training.run import Run
from harmonium._tuning.auto import resolve
from harmonium._tuning.pretraining import DeepSettings
from harmonium._units.layout import Layout

Start: TypeAlias = Estimator | Sequence[RBM] | None


class Composite(ColumnEstimator[Any]):
    """A stack of RBMs, each made from the template `rbm`.

    The imputer and `RBMClassifier` have one RBM and no such parameter. They override `_template`.
    """

    _size_parameter: ClassVar = "hidden_layer_sizes"
    rbm: RBM | None

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sample_weight: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: FilePath | None = None,
        start_from: Start = None,
    ) -> Self:
        """Pre-train each layer, then fine-tune them together. After an error it is as it was.

        The other arguments are those of `RBM.fit`. `callback` runs after each fine-tuning epoch.

        Parameters
        ----------
        start_from : RBM, DBN, DBM or list of RBM, optional
            A fitted model, whose layers and scaling are copied in place of pre-training. In a list,
            each RBM was trained on the `transform` of the one before. Any further layers in
            `hidden_layer_sizes` are pre-trained on top of them.
        """
        return self._fit(
            X,
            sample_weight=sample_weight,
            X_val=X_val,
            callback=callback,
            checkpoint=checkpoint,
            start_from=start_from,
        )

    def set_params(self, **params: Any) -> Self:
        """Set parameters. In a deep model, one such as `rbm__l1` creates the template if needed."""
        nested = {name: x for name, x in params.items() if "__" in name and hasattr(self, "rbm")}
        super().set_params(**{name: x for name, x in params.items() if name not in nested})
        if nested:
            self.rbm = RBM() if self.rbm is None else self.rbm
            super().set_params(**nested)
        return self

    @property
    def _is_generative(self) -> bool:
        return False

    @property
    def _target_layout(self) -> Layout | None:
        return None

    def _template(self) -> RBM:
        """An unfitted RBM with the layers' settings. It also says how to read the data."""
        template = RBM() if self.rbm is None else self.rbm
        needs_chains = self._is_generative or template.covariance_type == "full"
        if needs_chains or (template.algorithm, template.n_chains) != ("auto", "auto"):
            return template
        n_steps = resolve(template.n_gibbs_steps, 1)
        return clone(template).set_params(algorithm="cd", n_gibbs_steps=n_steps)

    def _deep_settings(self, given: GivenLayers, **others: object) -> DeepSettings:
        template = self._template()
        if self.rbm is not None and self.rbm.__sklearn_is_fitted__():
            warn(
                "rbm is fitted, but only its settings are used, and each layer is trained afresh. "
                "To keep its weights, pass it to fit as start_from."
            )
        if given.rbms and not getattr(self, "pretrain", True):
            raise ValueError("pretrain=False asks for random weights. Leave it or start_from out.")
        own = {"hidden": self._hidden_layouts(given), "template": settings_of(template)}
        return self._settings(DeepSettings, given=given, **own, **others)

    def _sizes(self) -> list[int]:
        """The widths of the hidden layers."""
        return np.ravel(getattr(self, self._size_parameter)).tolist()

    def _hidden_layouts(self, given: GivenLayers) -> list[Layout]:
        """The given layers, and any others that the sizes ask for."""
        sizes, theirs = self._sizes(), [layout.width for layout in given.hidden]
        if sizes[: len(theirs)] != theirs:
            name = self._size_parameter
            if sizes != np.ravel(getattr(type(self), name)).tolist():
                raise ValueError(
                    f"start_from has hidden layers of {theirs} units, and {name} asks for {sizes}. "
                    "Begin it with those of start_from, or leave it out."
                )
            sizes = theirs
        family = self._template().hidden
        return given.hidden + [Layout.uniform(family, size) for size in sizes[len(theirs) :]]

    def _train(self, examples: Examples, given: GivenLayers, run: Run[Any]) -> None:
        raise NotImplementedError

    def _fit(
        self,
        X: Any,
        *,
        sample_weight: Any,
        X_val: Any,
        callback: Callable[[Self], object] | None,
        checkpoint: FilePath | None,
        X_unlabeled: Any = None,
        start_from: Start = None,
        with_targets: Callable[[Examples, Record | None], Examples] = lambda examples, _: examples,
    ) -> Self:
        optional = {"X_val": X_val, "callback": callback, "checkpoint": checkpoint}
        with self._fitting(**optional, start_from=start_from) as group:
            template = self._template()
            settings_of(template)
            models = start_from if isinstance(start_from, list | tuple) else [start_from]
            given = GivenLayers() if start_from is None else _stacked(models)
            if given.rbms:
                table = self._take_columns(cast(ColumnEstimator, models[0]), X, group)
            else:
                table = self._learn_columns(
                    X, template.visible, template.input_range, group, X_unlabeled
                )
            resumed = self._follow(self._checkpointed(checkpoint, group), table)
            rows = rows_to_learn(table, self._encoding)
            check_weights(sum(a * b for a, b in pairwise([rows.width, *self._sizes()])))
            data = weighted(rows, sample_weight, group)
            unlabelled = self._more_rows(X_unlabeled, "X_unlabeled", group)
            validation = self._more_rows(X_val, "X_val", group)
            examples = with_targets(
                Examples(data, None, unlabelled.rows if unlabelled else None, validation), resumed
            )

            def digests() -> dict[str, str]:
                return self._digests(examples) | {"start_from": given.digest()}

            with self._run(group, callback, checkpoint, digests) as run:
                if self.early_stopping:
                    examples = examples.with_rows_held_out(fold(run.key, "hold out"))
                self._train(examples, given, run)
        return self

    def _digests(self, examples: Examples) -> dict[str, str]:
        return data_digests(examples.train, examples.held_out())

    def _bound(self, X: Any, rbm_of: Callable[[Any], FittedRBM], length: int | None) -> np.ndarray:
        """Each row's bound on the log-likelihood. `rbm_of` gives the RBM whose Z is the model's."""
        allow.check("n_temperatures", length, allow.NONE | allow.whole(2))
        rows = self._rows(X, strict=True)
        log_z = log_partition(rbm_of(self._fitted), self._device, n_temperatures=length).value
        bounds = self._inference.log_likelihoods(rows, lambda m, v: m.bound(v, FIXED_KEY) - log_z)
        return bounds - self._encoding.log_jacobians(rows)

    def _current(self) -> Any:
        if self._stored.history is self.history_ or not isinstance(self._stored, Stack):
            return self._stored
        return replace(self._stored, history=self.history_)

    def _set_fitted(self, fitted: Any) -> None:
        super()._set_fitted(fitted)
        self._show_layers(self._rbms_in(fitted))

    def _rbms_in(self, fitted: Any) -> Sequence[FittedRBM]:
        return fitted.rbms

    def _show_layers(self, rbms: Sequence[FittedRBM]) -> None:
        self.layers_: list[RBM] = []
        shared = {name: getattr(self, name) for name in NO_PART_OF_A_RUN}
        encoding, names = self._encoding, feature_names(self)
        for fitted in rbms:
            visible, hidden = fitted.layouts
            own = {"n_components": hidden.width, "hidden": hidden.family}
            rbm = clone(self._template()).set_params(**own, **shared)
            rbm.set_params(
                sparsity_target=fitted.training and fitted.training.config.sparsity_target
            )
            if visible.width > encoding.layout.width:
                encoding, names = encoding.with_label(visible.sizes[-1]), None
            make_fitted(rbm, encoding, names, fitted)
            if encoding is self._encoding:
                remember_images(rbm, self._image_format)
            self.layers_.append(rbm)
            encoding, names = Encoding.plain(hidden), None
            shared |= {"visible": "auto", "input_range": "auto"}

    def _state(self) -> Record:
        return {"layers": list(map(record_of, self.layers_)), **self._own_state()}

    def _own_state(self) -> Record:
        """What is saved beside the layers."""
        return self._current().record()

    def _set_state(self, state: Record) -> None:
        layers = list(map(estimator_from, state["layers"]))
        self._set_fitted(self._fitted_from(state, list(map(fitted_of, layers))))
        self.layers_ = cast(list[RBM], layers)  # with the parameters that they were trained with

    def _fitted_from(self, state: Record, rbms: list[FittedRBM]) -> Any:
        return stack_from(state, self._encoding.layout, self._target_layout, rbms)


def _stacked(models: Sequence[Any]) -> GivenLayers:
    """The layers of one model, or of RBMs that each take the features of the one before."""
    if len(models) == 1:
        return _layers_of(models[0])
    if not models or not all(isinstance(model, RBM) for model in models):
        kinds = ", ".join(type(model).__name__ for model in models)
        raise ValueError(f"A list in start_from must hold fitted RBMs, not [{kinds}].")
    rbms = [_layers_of(model).rbms[0] for model in models]
    for depth in range(1, len(rbms)):
        below, encoding = rbms[depth - 1].layouts[1], encoding_of(models[depth])
        lower, upper = f"start_from[{depth - 1}]", f"start_from[{depth}]"
        if len(encoding.families) != below.width:
            raise ValueError(
                f"{upper} takes {len(encoding.families)} columns, but {lower} gives {below.width}. "
                "List the RBMs from the data upward, each trained on the transform of the last."
            )
        is_scaled = encoding.warp or encoding.shift.any() or (encoding.scale != 1).any()
        if is_scaled or set(encoding.families) != {below.family}:
            fix = "Train it with visible='bernoulli' and input_range=(0, 1)."
            if not below.only_bernoulli:
                fix = "Leave it out, and fit will pre-train that layer."
            raise ValueError(
                f"{upper} does not read its columns as the {below.family} units of {lower}. {fix}"
            )
    return GivenLayers(rbms)


def _layers_of(model: object) -> GivenLayers:
    """Copy a model's layers, so that neither model can change the other."""
    kind = type(model).__name__
    if isinstance(model, Estimator) and not model.__sklearn_is_fitted__():
        raise ValueError(f"The {kind} in start_from is not fitted. Fit it, or leave it out.")
    fitted = deepcopy(fitted_of(model)) if isinstance(model, Estimator) else None
    if isinstance(fitted, FittedRBM):
        return GivenLayers([fitted])
    if isinstance(fitted, FittedDBM):
        return GivenLayers(fitted.as_rbms())
    if isinstance(fitted, FittedDBN) and fitted.target is None:
        up, down, _ = fitted.parameters
        return GivenLayers([*fitted.rbms[:-1], fitted.top], up, down)
    raise ValueError(
        f"start_from must be a fitted RBM, DBN or DBM, or a list of RBMs, not a {kind}. Open a "
        "file with harmonium.load; of a deep model, you can give layers_[0]."
    )
