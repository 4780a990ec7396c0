"""What the estimators that are built on RBMs share: their layers, run and file."""

import os
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.keys import fold
from harmonium._engine.rows import Rows
from harmonium._engine.training.batches import Dataset
from harmonium._engine.units.layout import Layout
from harmonium._estimators import inputs
from harmonium._estimators import settings as allow
from harmonium._estimators.base import Estimator
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.deep.tuning import arrays_in
from harmonium._estimators.gaps import GapModel
from harmonium._estimators.rbm import RBM
from harmonium._estimators.rbm.scoring import Known
from harmonium._estimators.runtime import backend_for
from harmonium._estimators.supervisor import History
from harmonium._io.limits import check_weights
from harmonium._io.model_file import Record

Checkpoint = str | os.PathLike[str] | None


def _are_sizes(sizes: Any) -> bool:
    sizes = sizes if isinstance(sizes, tuple | list | np.ndarray) else [sizes]
    return len(sizes) > 0 and all(map(allow.whole(1).accepts, sizes))


class Stacked(Estimator):
    """`_tuned` holds the arrays of the whole model, in the form that its engine object takes."""

    _allowed: ClassVar = {
        **RBM._allowed,
        "hidden_layer_sizes": allow.Allowed(
            "whole numbers of at least 1, as in (256, 64)", _are_sizes
        ),
        "rbm": allow.NONE | allow.Allowed("an RBM", lambda x: isinstance(x, RBM)),
        "pretrain": allow.FLAG,
        "dropout": allow.AUTO | allow.BELOW_ONE,
        "class_weight": allow.NONE
        | allow.one_of("balanced")
        | allow.Allowed("a dict from classes to weights", lambda x: isinstance(x, dict)),
    }
    _standardises_narrow: ClassVar = True
    layers_: list[RBM]
    history_: History
    rbm: RBM | None
    _tuned: Any
    _column_base: np.ndarray | None
    _resolved: dict[str, Any]

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of the template, such as `rbm__l1`, create it if there is none."""
        super().set_params(**{name: x for name, x in params.items() if "__" not in name})
        if nested := {name: x for name, x in params.items() if "__" in name}:
            if getattr(self, "rbm", False) is None:
                self.rbm = self._template()
            super().set_params(**nested)
        return self

    def __getattr__(self, name: str) -> Any:
        """What each "auto" became, with a trailing underscore."""
        resolved = self.__dict__.get("_resolved", {})
        if name.endswith("_") and name[:-1] in resolved:
            return resolved[name[:-1]]
        return object.__getattribute__(self, name)

    @property
    def _is_generative(self) -> bool:
        return False

    def _template(self) -> RBM:
        if self.rbm is not None:
            return self.rbm
        return RBM() if self._is_generative else RBM(algorithm="cd", n_gibbs_steps=1)

    def _planned_sizes(self) -> list[int]:
        return np.ravel(self.hidden_layer_sizes).tolist()

    def _planned_layouts(self) -> list[Layout]:
        return [Layout.uniform(self._template().hidden, size) for size in self._planned_sizes()]

    def _gap_model(self) -> GapModel:
        if self._column_base is None:
            return self.layers_[0]._gap_model()
        return GapModel.of_independent_columns(self._encoding.layout, self._column_base)

    def _with_independent_gaps(self, examples: Examples, backend: Backend) -> Examples:
        """For a model that has no RBM of the data to draw its gaps from."""
        data = examples.features()
        self._column_base = data.rows.layout.base_field(data.means, data.n_observations)
        return examples.filled(self._gap_model, backend)

    def _target_rows(self, y: Any, name: str, n_rows: int) -> Rows | None:
        """`name` is "y" for the targets that the model learns its classes or scales from."""
        return None

    def _target_state(self) -> Record:
        """What the encoded targets stand for."""
        return {}

    def _row_weights(self, data: Dataset, targets: Any) -> Dataset:
        return data

    def _train(self, examples: Examples, stages: Stages, backend: Backend) -> None:
        raise NotImplementedError

    def _fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any,
        X_unlabeled: Any = None,
        X_val: Any,
        y_val: Any = None,
        target_names: Sequence[str] = (),
        callback: Callable[[Self], Any] | None,
        checkpoint: Checkpoint,
    ) -> Self:
        self._check_params()
        template = self._template()
        template._check_params()
        allow.check("callback", callback, allow.NONE | allow.CALLABLE)
        if y_val is not None and X_val is None:
            raise ValueError("y_val was given without X_val. Give both, or neither.")
        fitting = self._fitting(X_val=X_val, callback=callback, checkpoint=checkpoint)
        with fitting, backend_for(self) as backend:
            self.layers_, self._resolved, self._target_names = [], {}, list(target_names)
            rows = self._learn_columns(X, template.visible, template.input_range, X_unlabeled)
            check_weights(sum(a * b for a, b in pairwise([rows.width, *self._planned_sizes()])))
            targets = self._target_rows(y, "y", len(rows))
            examples = Examples(
                self._row_weights(inputs.weighted(rows, sample_weight), targets),
                targets,
                None if X_unlabeled is None else self._more_rows(X_unlabeled, "X_unlabeled"),
                *self._validation(X_val, y_val),
            )
            self._hidden_layouts, self._column_base = self._planned_layouts(), None
            self._set_tuned(None, {})
            stages = Stages(self, examples, callback, checkpoint)
            if self.early_stopping:
                examples = examples.with_rows_held_out(fold(stages.key, "hold out"))
            self._train(examples, stages, backend)
        return self

    def _validation(self, X_val: Any, y_val: Any) -> tuple[Dataset | None, Rows | None]:
        if X_val is None:
            return None, None
        rows = self._more_rows(X_val, "X_val")
        targets = self._target_rows(y_val, "y_val", len(rows))
        return self._row_weights(Dataset(rows), targets), targets

    def _set_tuned(self, parameters: Any, history: History) -> None:
        self._tuned, self.history_, self._known = parameters, history, Known()
        self.n_iter_ = len(next(iter(history.values()), ()))

    @property
    def _widest(self) -> int:
        return max(layout.width for layout in (self._encoding.layout, *self._hidden_layouts))

    @property
    def _first_weights(self) -> np.ndarray:
        # The first array of either form of `_tuned` is the weights that leave the data.
        return next(arrays_in(self._tuned))[: self._encoding.layout.width].T

    def _state(self) -> Record:
        return {
            "layers": [rbm._record() for rbm in self.layers_],
            "hidden": [(layout.families[0], layout.width) for layout in self._hidden_layouts],
            "tuned": self._tuned,
            "column_base": self._column_base,
            "resolved": self._resolved,
            "target_names": self._target_names,
            "history": {name: np.array(values) for name, values in self.history_.items()},
            "known": self._known.record(),
            **self._target_state(),
        }

    def _set_state(self, state: Record) -> None:
        self.layers_ = list(map(RBM._from_record, state["layers"]))
        self._hidden_layouts = [Layout.uniform(*layout) for layout in state["hidden"]]
        self._set_tuned(state["tuned"], {n: x.tolist() for n, x in state["history"].items()})
        self._target_names, self._column_base = state["target_names"], state.get("column_base")
        self._resolved, self._known = state["resolved"], Known.from_record(state["known"])

    @classmethod
    def _params_from(cls, plain: Record) -> Record:
        params = super()._params_from(plain)
        if params.get("rbm"):
            params["rbm"] = RBM(**RBM._params_from(params["rbm"]["params"]))
        return params

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_tuned", None) is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
