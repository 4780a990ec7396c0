"""What all estimators share: their input's columns, saving, and failing without loss."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.blocks import blocks, gather
from harmonium._engine.keys import Key, fold
from harmonium._engine.likelihood.completions import Completions
from harmonium._engine.rows import Rows
from harmonium._engine.team import team, working_as
from harmonium._estimators import inputs, settings
from harmonium._estimators.checkpoint import NO_PART_OF_A_RUN
from harmonium._estimators.encoding import Encoding
from harmonium._estimators.families import learn_encoding
from harmonium._estimators.gaps import GapModel
from harmonium._estimators.runtime import backend_for, is_usable, launched_rank, team_for
from harmonium._estimators.table import Table, table_for
from harmonium._io.model_file import Record, write_record


class Estimator(BaseEstimator):
    _allowed: ClassVar[Mapping[str, settings.Allowed]]
    # Not where it would turn a likelihood from a probability into a density.
    _standardises_narrow: ClassVar = False
    _gap_words: Sequence[str] = ()  # the command's `--missing`, for the files that it reads later

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file, which `harmonium.load` reads.

        An existing file is replaced only once the new one is complete. Under torchrun, only
        rank 0 writes.

        Parameters
        ----------
        path : str or path-like
        """
        check_is_fitted(self)
        if not launched_rank():
            write_record(path, self._record())

    def _learn_columns(
        self, X: Any, visible: Any, input_range: Any, X_unlabeled: Any = None
    ) -> Rows:
        encoding, table = learn_encoding(self, X, visible, input_range, X_unlabeled)
        self._set_encoding(encoding)
        return inputs.rows_to_learn(table, encoding)

    def _set_encoding(self, encoding: Encoding) -> None:
        self._encoding, families = encoding, encoding.families
        self.n_features_in_, self.input_range_ = len(families), encoding.input_range
        names = range(len(families)) if self._names is None else self._names
        by_column = dict(zip(names, families, strict=True))
        self.visible_ = families[0] if len(set(families)) == 1 else by_column

    @property
    def _names(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _table(self, X: Any, name: str = "X") -> Table:
        check_is_fitted(self)
        return table_for(self, X, self._encoding.categories, name=name)

    def _rows(self, X: Any, *, strict: bool = False) -> Rows:
        return inputs.rows_to_infer(self._table(X), self._encoding, strict=strict)

    def _more_rows(self, X: Any, name: str) -> Rows:
        """In `fit`: rows with the columns that `_learn_columns` saw."""
        table = table_for(self, X, self._encoding.categories, name=name)
        return inputs.rows_to_infer(table, self._encoding)

    def _for_user(self, units: np.ndarray, *, drawn: bool = False) -> Any:
        return self._encoding.for_user(units, self._names, drawn=drawn)

    def _on(self, backend: Backend) -> Any:
        """The fitted model, as the engine's object."""
        raise NotImplementedError

    @property
    def _widest(self) -> int:
        """The most numbers that inference holds for one row."""
        raise NotImplementedError

    @contextmanager
    def _engine(self, dtype: Any = np.float32) -> Iterator[Any]:
        check_is_fitted(self)
        with backend_for(self, dtype) as backend:
            yield self._on(backend)

    def _blocks(self, rows: Rows) -> Iterator[slice]:
        return blocks(len(rows), self._widest)

    def _gap_model(self) -> GapModel:
        raise NotImplementedError

    def _map(
        self,
        rows: Rows,
        compute: Callable[[Any, Any], np.ndarray],
        over_gaps: Callable[[Completions, np.ndarray], np.ndarray] = Completions.mean,
    ) -> np.ndarray:
        """`compute(engine, states)` on each block of rows, in the precision of the input.

        A row with gaps gets `over_gaps` of the results of its completions.
        """
        with self._engine(rows.dtype) as engine:

            def of_whole(values: Any) -> np.ndarray:
                return compute(engine, engine.backend.states(values))

            if rows.has_gaps:
                return self._map_gaps(rows, of_whole, lambda c: over_gaps(c, of_whole(c.values)))
            parts = (of_whole(rows.read(block, rows.dtype)) for block in self._blocks(rows))
            return gather(parts, len(rows), rows.dtype)

    def _map_gaps(
        self,
        rows: Rows,
        of_whole: Callable[[np.ndarray], np.ndarray],
        of_gappy: Callable[[Completions], np.ndarray],
        key: Key | None = None,
    ) -> np.ndarray:
        with self._gap_model().completer(self, rows.dtype) as completer:
            parts = (
                completer.map(
                    rows.read_dense(block, rows.dtype),
                    of_whole,
                    of_gappy,
                    self._widest,
                    None if key is None else fold(key, block.start),
                )
                for block in self._blocks(rows)
            )
            return gather(parts, len(rows), rows.dtype)

    def _filled(self, rows: Rows, key: Key | None = None) -> np.ndarray:
        """The units, with each gap at its mean; or drawn, if there is a key."""
        if key is None:
            return self._map_gaps(rows, np.asarray, lambda completions: completions.means)
        keys = (fold(fold(key, "choice"), turn) for turn in count())
        return self._map_gaps(rows, np.asarray, lambda found: found.draw(next(keys)), key)

    def _log_jacobians(self, rows: Rows) -> Any:
        """Of each row's observed cells."""
        if not rows.has_gaps:
            return self._encoding.log_jacobian
        parts = (rows.read_dense(block) for block in self._blocks(rows))
        terms = (~np.isnan(part) @ self._encoding.unit_log_jacobians for part in parts)
        return gather(terms, len(rows), rows.dtype)

    def _mean_squared_error(self, X: Any) -> float:
        """Of the engine's `reconstruct`, in the user's units, over the observed cells."""
        rows = self._rows(X)

        def errors(guesses: np.ndarray, given: np.ndarray) -> np.ndarray:
            return np.nansum(np.square((guesses - given) * rows.scales), axis=1)

        def of_block(engine: Any, states: Any) -> np.ndarray:
            given = engine.backend.dense(states, rows.width)
            return errors(engine.reconstruct(states), given)

        if not rows.has_gaps:
            return float(self._map(rows, of_block).mean(dtype=np.float64))
        guesses = self._map(rows, lambda engine, states: engine.reconstruct(states))
        return float(errors(guesses, rows.read_dense(slice(None), rows.dtype)).mean())

    def _state(self) -> Record:
        """Everything learnt, other than the input's columns."""
        raise NotImplementedError

    def _set_state(self, state: Record) -> None:
        raise NotImplementedError

    def _record(self) -> Record:
        return {
            "kind": type(self).__name__,
            "params": self._plain_params(),
            "feature_names": self._names,
            "encoding": self._encoding.record(),
            "output": getattr(self, "_sklearn_output_config", {}).get("transform"),
            "missing": list(self._gap_words),
            "state": self._state(),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        model = cls(**cls._params_from(record["params"]))
        if record["feature_names"] is not None:
            model.feature_names_in_ = np.array(record["feature_names"], dtype=object)
        model._set_encoding(Encoding.from_record(record["encoding"]))
        if record["output"] is not None:
            model.set_output(transform=record["output"])
        if record.get("missing"):
            model._gap_words = record["missing"]
        model._set_state(record["state"])
        return model

    def _plain_params(self) -> Record:
        params = self.get_params(deep=False)
        if isinstance(params["random_state"], np.random.Generator | np.random.RandomState):
            params["random_state"] = None  # the key drawn from it is in the state
        return {name: _plain(value) for name, value in params.items()}

    @classmethod
    def _params_from(cls, plain: Record) -> Record:
        params = {name: _from_plain(value) for name, value in plain.items()}
        return params if is_usable(params["device"]) else params | {"device": "cpu"}

    def _check_params(self) -> None:
        settings.check_all(self.get_params(deep=False), self._allowed)

    @contextmanager
    def _fitting(self, **optional: Any) -> Iterator[None]:
        """Train as one of torchrun's team, if there is one, and leave no trace after an error.

        Attributes must be rebound, not changed in place, for this to restore them.
        """
        before = dict(vars(self))
        try:
            with working_as(team_for(self.device)):
                self._check_agreement(optional)
                yield
        except Exception:
            self.__dict__ = before
            raise

    def _check_agreement(self, optional: dict[str, Any]) -> None:
        """An argument of `fit` that only some processes have would put them out of step."""
        if team().size > 1:
            params = self._plain_params() | {name: x is None for name, x in optional.items()}
            for theirs in team().gather(params):
                for name in sorted(params.keys() - NO_PART_OF_A_RUN):
                    if theirs.get(name) != params[name]:
                        raise ValueError(
                            f"The processes of this run differ in {name}. Give each the same "
                            "model and arguments, or set HARMONIUM_DISTRIBUTED=0 to let each train "
                            "its own."
                        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _plain(value: Any) -> Any:
    """In a form that JSON keeps: its keys can only be text."""
    if isinstance(value, Mapping):
        return {"pairs": list(value.items())}
    if isinstance(value, Estimator):
        return {"params": value._plain_params()}
    return value.tolist() if isinstance(value, np.ndarray) else value


def _from_plain(value: Any) -> Any:
    if isinstance(value, dict) and "pairs" in value:
        return dict(value["pairs"])
    return tuple(value) if isinstance(value, list) else value
