"""`harmonium info`."""

import harmonium
from harmonium._cli import terminal
from harmonium._cli.matching import feature_names
from harmonium._cli.options import Json, ModelFile


def info(model_file: ModelFile, as_json: Json = False) -> None:
    """Describe a saved model."""
    from harmonium._estimators.rbm.job import RESOLVED
    from harmonium._estimators.rbm.scoring import known

    model = harmonium.load(model_file)
    kept = known(model).partitions  # `log_partition` would compute one that is missing
    log_z = kept.get("exact") or kept.get("ais")
    facts = {
        "kind": type(model).__name__,
        "visible_units": model.n_features_in_,
        "hidden_units": len(model.components_),
        "feature_names": feature_names(model),
        "input_range": list(model.input_range_),
        "epochs": model.n_iter_,
        "seed": model.random_state,
        "algorithm": model.algorithm,
        **{name: getattr(model, f"{name}_", None) for name in RESOLVED},
        "log_partition": log_z and log_z.value,
        "log_partition_method": log_z and log_z.method,
        "log_partition_std_error": log_z and log_z.std_error,
    }
    terminal.show_facts(facts, as_json=as_json)
