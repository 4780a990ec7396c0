"""`harmonium info`."""

from typing import TYPE_CHECKING, Any

import harmonium
from harmonium._cli import documents, facts, ratings, terminal
from harmonium._cli.options import Json, ModelFile

if TYPE_CHECKING:
    from harmonium._estimators.base import Estimator


_RESOLVED = (
    "n_gibbs_steps",
    "n_chains",
    "optimizer",
    "learning_rate",
    "schedule",
    "momentum",
    "weight_decay",
    "l1",
    "l1_squared",
    "batch_size",
)


def info(model_file: ModelFile, as_json: Json = False) -> None:
    """Describe a saved model."""
    from harmonium._estimators.base import is_unfinished

    model = harmonium.load(model_file)
    status = {"unfinished": True} if is_unfinished(model) else {}
    terminal.show_facts(status | _describe(model), as_json=as_json)


def _describe(model: "Estimator") -> dict[str, Any]:
    from harmonium._estimators.columns import image_format_of
    from harmonium._estimators.imputer import rbm_if_imputer

    if hasattr(model, "recommend") or documents.applies(model):
        task = documents if documents.applies(model) else ratings
        return task.describe(model)
    described = {
        "kind": type(model).__name__,
        **facts.sizes(model),
        **({"images": str(images)} if (images := image_format_of(model)) else {}),
        "feature_names": facts.names(model),
        "visible": model.visible_ if isinstance(model.visible_, str) else "mixed",
        "input_range": model.input_range_ and list(model.input_range_),
        "epochs": model.n_iter_,
        "seed": model.random_state,
    }
    rbm = rbm_if_imputer(model)
    more = _of_rbm(rbm) if isinstance(rbm, harmonium.RBM) else _of_stack(model)
    return described | more


def _of_rbm(model: "Estimator") -> dict[str, Any]:
    from harmonium._estimators.base import fitted_of

    rbm = fitted_of(model)  # `log_partition` would compute a log Z that is not kept
    kept = rbm.cache.valid_for(rbm.parameters).estimates
    log_z = kept.get("exact") or kept.get("ais")
    return {
        "algorithm": getattr(model, "algorithm_", None),
        **{name: getattr(model, f"{name}_", None) for name in _RESOLVED},
        "log_partition": log_z and log_z.value,
        "log_partition_method": log_z and log_z.method,
        "log_partition_std_error": log_z and log_z.std_error,
    }


def _of_stack(model: "Estimator") -> dict[str, Any]:
    return {
        "targets": facts.target_names(model) or None,
        "classes": model.classes_.tolist() if hasattr(model, "classes_") else None,
        **{name: getattr(model, name, None) for name in ("fine_tune", "objective")},
        **facts.resolved(model),
    }
