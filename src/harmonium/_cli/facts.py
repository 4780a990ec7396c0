"""What the commands report about a model of any kind."""

import math
from typing import TYPE_CHECKING, Any

from harmonium._cli import terminal
from harmonium._io.cells import to_number

if TYPE_CHECKING:
    from harmonium._estimators.base import Estimator


def sizes(model: "Estimator") -> dict[str, Any]:
    from harmonium._estimators.base import fitted_of

    fitted = fitted_of(model)
    widths = [layout.width for layout in fitted.hidden]
    hidden = widths if hasattr(model, "hidden_layer_sizes") else widths[0]
    if hasattr(model, "filters_"):
        shapes = {
            "image_shape": list(model.image_shape_),
            "pooled_shape": list(model.pooled_shape_),
        }
        return {"filters": hidden, **shapes}
    return {"visible_units": len(fitted.first_weights), "hidden_units": hidden}


def names(model: "Estimator") -> list[str] | None:
    """Of the columns that it was trained on."""
    from harmonium._estimators.base import feature_names

    return feature_names(model)


def target_names(model: "Estimator") -> list[str]:
    from harmonium._estimators.supervised import targets_of

    return targets.names if (targets := targets_of(model)) else []


def resolved(model: "Estimator") -> dict[str, object]:
    """What each "auto" became."""
    from harmonium._estimators.base import resolved_of

    return dict(resolved_of(model))


def scores(model: "Estimator", rows: Any, y: Any, method: str = "auto") -> dict[str, Any]:
    """The task's own metric."""
    from harmonium._estimators.imputer import rbm_if_imputer

    model = rbm_if_imputer(model)
    if hasattr(model, "score_samples"):
        mean = float(model.score_samples(rows, method=method).mean(dtype=float))
        # Reverse AIS estimates each row's probability without going through one log Z.
        log_z = None if method == "reverse_ais" else model.log_partition(method)
        return {
            "log_likelihood": mean,
            "method": log_z.method if log_z else method,
            "std_error": float(log_z.std_error) if log_z else None,
        }
    if method != "auto":
        raise ValueError("--method applies only to an RBM. Leave it out.")
    if hasattr(model, "log_likelihood_bound"):
        return {"log_likelihood": model.score(rows), "method": "bound"}
    if not hasattr(model, "predict"):
        return {"reconstruction_error": model.reconstruction_error(rows)}
    if not hasattr(model, "classes_"):
        return {"r2": float(model.score(rows, y))}
    return {"accuracy": _accuracy(model, rows, y.tolist())}


def _accuracy(model: "Estimator", rows: Any, labels: list[Any]) -> float:
    classes = model.classes_.tolist()
    known = set(map(_meaning, classes))
    if unknown := [label for label in labels if _meaning(label) not in known]:
        terminal.say(
            f"Warning: {len(unknown):,} of {len(labels):,} rows count as errors, as the model was "
            f"not trained on their labels: {terminal.listed(list(dict.fromkeys(unknown)))}. Its "
            f"classes are {terminal.listed(classes)}."
        )
    pairs = zip(model.predict(rows).tolist(), labels, strict=True)
    return sum(_meaning(guess) == _meaning(label) for guess, label in pairs) / len(labels)


def _meaning(label: Any) -> float | str:
    """One file's labels may all be read as numbers where another's are read as text."""
    number = to_number(str(label))
    return str(label) if number is None or math.isnan(number) else number
