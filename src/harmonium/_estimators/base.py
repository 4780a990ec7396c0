"""What all estimators share: parameter checks, saving, and failing without loss."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from harmonium._estimators import settings
from harmonium._files.model_file import Record, write_record


class Estimator(BaseEstimator):
    _allowed: ClassVar[Mapping[str, settings.Allowed]]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file, which `harmonium.load` reads.

        An existing file is replaced only once the new one is complete.

        Parameters
        ----------
        path : str or path-like
        """
        check_is_fitted(self)
        write_record(path, self._record())

    def _state(self) -> Record:
        """Everything learnt, other than the input's columns."""
        raise NotImplementedError

    def _set_state(self, state: Record) -> None:
        raise NotImplementedError

    def _record(self) -> Record:
        names = getattr(self, "feature_names_in_", None)
        return {
            "kind": type(self).__name__,
            "params": self._plain_params(),
            "n_features": self.n_features_in_,
            "feature_names": None if names is None else list(names),
            "output": getattr(self, "_sklearn_output_config", {}).get("transform"),
            "state": self._state(),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        params = {
            name: tuple(x) if isinstance(x, list) else x for name, x in record["params"].items()
        }
        model = cls(**params)
        model.n_features_in_ = record["n_features"]
        if record["feature_names"] is not None:
            model.feature_names_in_ = np.array(record["feature_names"], dtype=object)
        if record["output"] is not None:
            model.set_output(transform=record["output"])
        model._set_state(record["state"])
        return model

    def _plain_params(self) -> Record:
        params = self.get_params(deep=False)
        if isinstance(params["random_state"], np.random.Generator | np.random.RandomState):
            params["random_state"] = None  # the key drawn from it is in the state
        return params

    def _check_params(self) -> None:
        settings.check_all(self.get_params(deep=False), self._allowed)

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        """Attributes must be rebound, not changed in place, for this to restore them."""
        before = dict(vars(self))
        try:
            yield
        except Exception:
            self.__dict__ = before
            raise

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
