"""Recommenders."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from harmonium import RBMRecommender
from harmonium._cli import outputs
from harmonium._cli.options import Sources
from harmonium._cli.tasks.base import Inputs, Task
from harmonium._cli.terminal import Facts
from harmonium._common.notices import warn
from harmonium._estimators.base import fitted_of
from harmonium._estimators.recommender import ids_of, top_for_new_user, top_for_user, user_number
from harmonium._io.ratings import Triples, read_ratings

_READING_FLAGS = ("header", "separator", "decimal", "encoding", "variable")


class RatingsTask(Task[RBMRecommender]):
    own_flags: ClassVar = ("columns",)

    def inputs(self, sources: Sources) -> Inputs:
        ratings = _read(sources.data, sources)
        held_out = sources.validation and _read(sources.validation, sources, known=ratings.names)
        return Inputs(ratings, None, {"X_val": held_out})

    def summary(self, X: Any) -> Facts:
        return self._sizes()

    def quick_scores(self, X: Any, y: None) -> Facts:
        return {"ndcg" if self._is_implicit else "rmse": abs(self.model.score(X))}

    def _training_scores(self, X: Any, y: None) -> Facts:
        """The last epoch's, unless early stopping has kept the weights of an earlier one."""
        last = {name: x[-1] for name, x in self.model.history_.items() if name in ("ndcg", "rmse")}
        return {} if self.model.early_stopping else last

    def describe(self) -> Facts:
        return {
            "kind": self.kind,
            **self._sizes(),
            "seed": self.model.random_state,
            "learning_rate": self.model.learning_rate_,
            "weight_decay": self.model.weight_decay_,
        }

    def scores(self, sources: Sources, method: str) -> Facts:
        self._refuse_targets(sources)
        ratings = self._ratings(sources)
        return {**self.quick_scores(ratings, None), "rows": len(ratings.users)}

    def predict(self, sources: Sources, out: Path | None) -> None:
        users, items, *_ = self._ratings(sources, n_roles=2)
        self._write({"user": users, "item": items}, self.model.predict_ratings(users, items), out)

    def recommend(
        self, user: str, sources: Sources | None, n: int, rank_by: str, out: Path | None
    ) -> None:
        """With `sources`, go by the user's ratings there, and not by those that were learnt."""
        model = self.model
        if sources:
            items, predictions = top_for_new_user(model, self._given_by(user, sources), n, rank_by)
        else:
            if user_number(model, user) >= len(model.users_):
                warn(
                    f"The model has no user {user!r}, so these are the best liked items "
                    "overall. Give a new user's ratings with --ratings."
                )
            items, predictions = top_for_user(model, user, n, rank_by)
        self._write({"item": items}, predictions, out)

    def list_similar(self, item: str, n: int, out: Path | None) -> None:
        outputs.write(pd.DataFrame({"item": self.model.similar_items(item, n)}), out)

    def update(self, sources: Sources, out: Path) -> None:
        self.model.partial_fit(self._ratings(sources)).save(out)

    @property
    def _is_implicit(self) -> bool:
        return self.model.visible_ == "implicit"

    def _sizes(self) -> Facts:
        return {
            "ratings": fitted_of(self.model).predictor.seen.nnz,
            "users": len(self.model.users_),
            "items": len(self.model.items_),
            "visible": self.model.visible_,
            "hidden_units": self.model.n_components,
            "epochs": self.model.n_iter_,
        }

    def _ratings(self, sources: Sources, **more: Any) -> Triples:
        return _read(sources.data, sources, known=ids_of(self.model).names, **more)

    def _given_by(self, user: str, sources: Sources) -> pd.Series | dict[Any, float]:
        found = self._ratings(sources)
        own = (found.users.astype(str) == user).to_numpy()
        if not own.any():
            raise ValueError(f"The --ratings file has no line of user {user!r}. Check the ID.")
        if found.values is None and not self._is_implicit:
            raise ValueError(
                "The --ratings file has only users and items. Add a column of ratings."
            )
        given = pd.Series(1 if found.values is None else found.values[own], found.items[own])
        return given.groupby(level=0).max().to_dict() if self._is_implicit else given

    def _write(self, ids: dict[str, Any], predictions: np.ndarray, out: Path | None) -> None:
        name = "score" if self._is_implicit else "rating"
        outputs.write(pd.DataFrame(ids | {name: predictions}), out)


def _read(path: Path, sources: Sources, **more: Any) -> Triples:
    flags = sources.read.only(_READING_FLAGS, "ratings. To choose columns, use --columns.")
    chosen = [name.strip() for name in sources.columns.split(",")] if sources.columns else None
    return read_ratings(path, **flags, columns=chosen, **more)
