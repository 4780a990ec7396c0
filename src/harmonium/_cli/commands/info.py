"""`harmonium info`."""

from typing import Any

import harmonium
from harmonium._cli import documents, facts, ratings, terminal
from harmonium._cli.options import Json, ModelFile


def info(model_file: ModelFile, as_json: Json = False) -> None:
    """Describe a saved model."""
    from harmonium._estimators.imputer import rbm_if_imputer

    model = harmonium.load(model_file)
    if hasattr(model, "recommend") or documents.applies(model):
        job = documents if documents.applies(model) else ratings
        terminal.show_facts(job.describe(model), as_json=as_json)
        return
    described = {
        "kind": type(model).__name__,
        **facts.sizes(model),
        "feature_names": model._names,
        "visible": model.visible_ if isinstance(model.visible_, str) else "mixed",
        "input_range": model.input_range_ and list(model.input_range_),
        "epochs": model.n_iter_,
        "seed": model.random_state,
    }
    rbm = rbm_if_imputer(model)
    more = _of_rbm(rbm) if isinstance(rbm, harmonium.RBM) else _of_stack(model)
    terminal.show_facts(described | more, as_json=as_json)


def _of_rbm(model: Any) -> dict[str, Any]:
    from harmonium._estimators.rbm.job import RESOLVED
    from harmonium._estimators.rbm.scoring import known

    kept = known(model).partitions  # `log_partition` would compute one that is missing
    log_z = kept.get("exact") or kept.get("ais")
    return {
        "algorithm": model.algorithm,
        **{name: getattr(model, f"{name}_", None) for name in RESOLVED},
        "log_partition": log_z and log_z.value,
        "log_partition_method": log_z and log_z.method,
        "log_partition_std_error": log_z and log_z.std_error,
    }


def _of_stack(model: Any) -> dict[str, Any]:
    return {
        "targets": model._target_names or None,
        "classes": model.classes_.tolist() if hasattr(model, "classes_") else None,
        **{name: getattr(model, name, None) for name in ("fine_tune", "objective")},
        **model._resolved,
    }
