"""What all estimators share: starting a run, failing without loss, and saving.

Estimators have no public members beyond the manual's. The functions at the end of this file, and of
the subclasses' files, are how the rest of the package reads them.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from harmonium._backends.device import Device, launched_rank, process_group_for
from harmonium._common.notices import warn
from harmonium._common.process_group import ProcessGroup
from harmonium._estimators import constraints as allow
from harmonium._io.model_file import Record, write_record
from harmonium._training.checkpoint import NO_PART_OF_A_RUN, Checkpoint, Progress
from harmonium._training.run import F, Run, count_epochs

FilePath: TypeAlias = str | os.PathLike[str]
S = TypeVar("S")


class Estimator(BaseEstimator, Generic[F]):
    _allowed: ClassVar[Mapping[str, allow.Allowed]] = {}  # overrides `allow.PARAMETERS`
    _stored: F
    _is_unfinished = False  # during a fit, and after one that was interrupted
    _held_out: dict[str, float]  # the best trial's scores, which are not saved

    def save(self, path: FilePath) -> None:
        """Write the fitted model to a file, which `harmonium.load` reads.

        An existing file is replaced only once the new one is complete. Under torchrun, only
        rank 0 writes. If `fit` has not ended, the file says so, and `load` warns.
        """
        self._check_is_fitted()
        if not launched_rank():
            write_record(path, self._record())

    @property
    def _fitted(self) -> F:
        self._check_is_fitted()
        return self._current()

    def _current(self) -> F:
        """The stored model, with any changes that the user has made to its attributes."""
        return self._stored

    def _set_fitted(self, fitted: F) -> None:
        self._stored, self.history_ = fitted, fitted.history
        self.n_iter_ = count_epochs(fitted.history)
        self.__dict__.update({f"{name}_": value for name, value in self._resolved().items()})

    def _resolved(self) -> Mapping[str, object]:
        return self._stored.resolved

    @property
    def _device(self) -> Device:
        allow.check("device", self.device, allow.DEVICE)
        return Device(self.device, self.n_threads, bool(self.verbose))

    def _check_is_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # asked first, as scikit-learn's check is slow
            check_is_fitted(self)

    def _check_params(self) -> None:
        for name, value in self.get_params(deep=False).items():
            allow.check(name, value, self._allowed.get(name) or allow.PARAMETERS[name])

    def _settings(self, kind: Callable[..., S], **others: object) -> S:
        """A dataclass of settings, filled from the parameters of the same names."""
        names = {setting.name for setting in fields(cast(Any, kind))}
        return kind(**{n: x for n, x in self.get_params(deep=False).items() if n in names} | others)

    @contextmanager
    def _fitting(self, *, afresh: bool = True, **optional: object) -> Iterator[ProcessGroup]:
        """Gives torchrun's process group, if there is one. A failed fit leaves no trace.

        That restores the old attributes, so a fit must replace them and not change them in place.
        """
        self._check_params()
        allow.check("callback", optional.get("callback"), allow.NONE | allow.CALLABLE)
        before = dict(vars(self))
        if afresh:
            self.__dict__ = {n: x for n, x in before.items() if n[-1] != "_" and n != "_stored"}
        try:
            self._is_unfinished = True
            group = process_group_for(self.device)
            self._check_agreement(group, optional)
            yield group
            del self._is_unfinished
        except BaseException as error:
            is_new = self.__sklearn_is_fitted__() and self._stored is not before.get("_stored")
            if isinstance(error, Exception) or not is_new:
                self.__dict__ = before
            raise

    def _check_agreement(self, group: ProcessGroup, optional: dict[str, object]) -> None:
        """An argument of `fit` that only some processes have would put them out of step."""
        if group.size > 1:
            params = plain_params(self) | {name: x is None for name, x in optional.items()}
            for theirs in group.all_gather(params):
                for name in sorted(params.keys() - NO_PART_OF_A_RUN):
                    if theirs.get(name) != params[name]:
                        raise ValueError(
                            f"The processes of this run differ in {name}. Give each the same "
                            "model and arguments, or set HARMONIUM_DISTRIBUTED=0 to let each train "
                            "its own."
                        )

    @contextmanager
    def _run(
        self,
        group: ProcessGroup,
        callback: Callable[[Self], object] | None = None,
        path: FilePath | None = None,
        digests: Callable[[], dict[str, str]] = dict,
        key: int | None = None,
    ) -> Iterator[Run[F]]:
        """Start a run. If `path` holds a checkpoint of it, restore this estimator and resume."""
        key = group.broadcast(key_from(self.random_state)) if key is None else key
        progress, save = Progress(key), None
        if path is not None:
            checkpoint = Checkpoint(path, self._header(), digests(), group)
            progress = self._resume(checkpoint, key)

            def save(progress: Progress) -> None:
                has_model = hasattr(self, "_stored")  # during a search there may be none
                checkpoint.write(self._record() if has_model else self._header(), progress)

        held_out: dict[str, float] = {}
        self.__dict__.pop("_held_out", None)
        with self._device.backend() as backend:
            yield Run(
                key=progress.key,
                progress=progress,
                device=self._device,
                backend=backend,
                group=group,
                start=self._current() if hasattr(self, "_stored") else None,
                publish=self._set_fitted,
                warn=partial(warn, category=ConvergenceWarning),
                save=save,
                callback=None if callback is None else partial(callback, self),
                verbose=bool(self.verbose),
                held_out=held_out,
            )
        if held_out:
            self._held_out = held_out

    def _resume(self, checkpoint: Checkpoint, key: int) -> Progress:
        origin = self._origin()
        if (record := checkpoint.read()) is None:
            return Progress(key, origin=origin)
        if "state" in record:
            self._set_state(record["state"])
        progress = Progress.from_record(record["run"])
        # A warm start may resume from its first weights, or from those that the checkpoint holds.
        if origin != progress.origin and (progress.finished or origin != self._origin()):
            raise checkpoint.refusal("it started from other weights")
        return progress

    def _origin(self) -> str | None:
        """The digest of the weights that a warm start would go on from."""
        return None

    def _record(self) -> Record:
        return self._header() | {"state": self._state(), "unfinished": self._is_unfinished}

    def _header(self) -> Record:
        """The part of the model file that is known before training."""
        return {
            "kind": type(self).__name__,
            "params": plain_params(self),
            "feature_names": feature_names(self),
            "output": getattr(self, "_sklearn_output_config", {}).get("transform"),
            "encoding": None,
        }

    def _set_header(self, record: Record) -> None:
        if record["feature_names"] is not None:
            self.feature_names_in_ = np.array(record["feature_names"], dtype=object)
        if record["output"] is not None:
            self.set_output(transform=record["output"])

    def _state(self) -> Record:
        return self._current().record()

    def _set_state(self, state: Record) -> None:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stored")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def key_from(random_state: object) -> int:
    allow.check("random_state", random_state, allow.RANDOM_STATE)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63, dtype=np.int64))
    return int(np.random.default_rng(cast(int | None, random_state)).integers(2**63))


def feature_names(estimator: Estimator) -> list[str] | None:
    return list(estimator.feature_names_in_) if hasattr(estimator, "feature_names_in_") else None


def plain_params(estimator: Estimator) -> Record:
    """The parameters, for JSON. A dict becomes pairs, since JSON's keys can only be text."""

    def plain(value: object) -> object:
        if isinstance(value, Mapping):
            return {"pairs": list(value.items())}
        if isinstance(value, Estimator):
            return {"params": plain_params(value)}
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return None  # the key drawn from it is in the state
        return value.tolist() if isinstance(value, np.ndarray) else value

    return {name: plain(value) for name, value in estimator.get_params(deep=False).items()}


def fitted_of(estimator: Estimator[F]) -> F:
    return estimator._fitted


def resolved_of(estimator: Estimator) -> Mapping[str, object]:
    return estimator._resolved()


def held_out_scores(estimator: Estimator) -> dict[str, float]:
    """The best trial's scores, if the latest fit made a search."""
    return getattr(estimator, "_held_out", {})


def is_unfinished(estimator: Estimator) -> bool:
    return estimator._is_unfinished


def mark_unfinished(estimator: Estimator) -> None:
    estimator._is_unfinished = True


def record_of(estimator: Estimator) -> Record:
    return estimator._record()


def restore(estimator: Estimator, record: Record) -> None:
    """Give an unfitted estimator the contents of a record."""
    estimator._set_header(record)
    if "state" in record:
        estimator._set_state(record["state"])
