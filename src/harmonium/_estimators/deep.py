"""What the deep estimators share: a template for their RBMs, and their stack of layers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from harmonium._backends.protocol import Array, States
from harmonium._common.notices import warn
from harmonium._estimators import constraints as allow
from harmonium._estimators.composite import Composite
from harmonium._estimators.open_box import OpenBox
from harmonium._estimators.rbm import RBM, RBM_CONSTRAINTS, settings_of
from harmonium._io.model_file import Record
from harmonium._models.deep.link import LinkParameters
from harmonium._models.deep.stack import FittedDBN, FittedNetwork, GivenLayers, Stack, stack_from
from harmonium._models.examples import Examples
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._training.config import resolve
from harmonium._training.run import Run
from harmonium._tuning.backprop import fit_network
from harmonium._tuning.dbn import fit_dbn
from harmonium._tuning.pretraining import DeepSettings
from harmonium._units.layout import Layout


def _are_sizes(sizes: object) -> bool:
    each = sizes if isinstance(sizes, tuple | list | np.ndarray) else [sizes]
    return len(each) > 0 and all(map(allow.whole(1).accepts, each))


DEEP_CONSTRAINTS = {
    **RBM_CONSTRAINTS,
    "hidden_layer_sizes": allow.Allowed("whole numbers of at least 1, as in (256, 64)", _are_sizes),
    "rbm": allow.NONE | allow.Allowed("an RBM", lambda x: isinstance(x, RBM)),
    "pretrain": allow.FLAG,
    "dropout": allow.AUTO | allow.BELOW_ONE,
}


class Stacked(Composite[Any]):
    """During pre-training its model is a bare `Stack`."""

    _allowed: ClassVar = DEEP_CONSTRAINTS
    _size_parameter: ClassVar = "hidden_layer_sizes"
    _stored: Stack
    rbm: RBM | None

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of the template, such as `rbm__l1`, create it if there is none."""
        super().set_params(**{name: x for name, x in params.items() if "__" not in name})
        if nested := {name: x for name, x in params.items() if "__" in name}:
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
        template = RBM() if self.rbm is None else self.rbm
        if self._is_generative or (template.algorithm, template.n_chains) != ("auto", "auto"):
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

    def _current(self) -> Stack:
        is_same = self._stored.history is self.history_
        return self._stored if is_same else replace(self._stored, history=self.history_)

    def _set_fitted(self, fitted: Stack) -> None:
        super()._set_fitted(fitted)
        self._show_layers(fitted.rbms)

    def _fitted_from(self, state: Record, rbms: list[FittedRBM]) -> Stack:
        return stack_from(state, self._encoding.layout, self._target_layout, rbms)


class Deep(OpenBox[Any], Stacked):
    """Its model is a `FittedDBN` or a `FittedNetwork`, which has a pass from a row upward."""

    @property
    def coefs_(self) -> list[np.ndarray]:
        return [np.array(link.weights) for link in self._links()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return [np.array(link.bias) for link in self._links()]

    def hidden_features(self, X: ArrayLike) -> np.ndarray:
        """Give the means of the last hidden layer, as fine-tuning left it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, hidden_layer_sizes[-1])
        """
        return self._inference.map(self._rows(X), self._last_layer)

    @staticmethod
    def _last_layer(network: Any, visible: States) -> Array:
        return network.hidden_features(visible)

    def _links(self) -> Sequence[LinkParameters]:
        return self._forward_pass().links

    def _train(self, examples: Examples, given: GivenLayers, run: Run[Stack]) -> None:
        fit = fit_dbn if self._is_generative else fit_network
        fit(self._deep_settings(given), examples, run)

    def __sklearn_is_fitted__(self) -> bool:
        return isinstance(getattr(self, "_stored", None), FittedDBN | FittedNetwork)
