"""Records that earlier releases wrote, rewritten as this one would write them."""

from typing import Any

import numpy as np

_Record = dict[str, Any]

# Earlier releases stored these values for a parameter that was left out, where we store "auto".
_FORMER_DEFAULTS = {"algorithm": "pcd", "l1": 0.0, "sparsity_target": None}
_FORMER_IN_TEMPLATE = {"algorithm": "cd", "n_gibbs_steps": 1}
_RENAMED_IN_FORMAT_3 = {
    "RBMRecommender": {
        "form": "representation",
        "codes": "hidden_means",
        "picks": "ease",
        "directions": "components",
        "scatter": "eigenvalues",
        "likings": "ranks",
    },
    "RBMTopicModel": {"scouts": "search_chains", "boldness": "proposal_scale"},
}


def migrated(record: _Record, version: int) -> _Record:
    if version < 2:
        record = _from_format_1(record)
    if version < 3 and (names := _RENAMED_IN_FORMAT_3.get(record["kind"])):
        record = _renamed(record, names)
    return _with_later_keys(record)


def may_stand_for_auto(name: str, stored: object, *, in_template: bool) -> bool:
    """Whether a program that left the parameter out could have stored this value.

    The record cannot be rewritten, as a program that chose the value stored the same.
    """
    former = [*_FORMER_DEFAULTS.items(), *(_FORMER_IN_TEMPLATE.items() if in_template else ())]
    return (name, stored) in former


def _renamed(tree: Any, names: dict[str, str]) -> Any:
    """A key may end in a process's rank, as "scouts@1" does."""
    if not isinstance(tree, dict):
        return tree
    result = {}
    for key, branch in tree.items():
        name, *rank = key.partition("@")
        result["".join([names.get(name, name), *rank])] = _renamed(branch, names)
    return result


def _with_later_keys(record: _Record) -> _Record:
    """Add the keys that a file may be too old to have."""
    record = {"missing": [], "images": None, "unfinished": False} | record
    if run := record.get("run"):
        record = {"n_processes": 1} | record
        record |= {"run": {"trials": [], "fallback": None} | run, "unfinished": not run["finished"]}
    if record["kind"] == "ConditionalRBM" and "fences" not in record:
        record["fences"] = _fences_around(record["encoding"]["support"]["bounds"])
    state = record.get("state", {})
    if record["kind"] == "ConditionalRBM":
        record = {"time_column": None, "step": None, "sorts_to_fit": "step" in record} | record
        names = "units", "least_steps", "median_steps", "scaled_steps"
        record.setdefault("sizes", dict.fromkeys(names, np.zeros(0, int)))
        if resolved := state.get("resolved"):
            resolved.setdefault("lags", list(range(1, resolved["n_lags"] + 1)))
    if "layers" in state:
        state["layers"] = list(map(_with_later_keys, state["layers"]))
    for rbm in state, state.get("joint", {}):
        if training := rbm.get("training"):
            training.setdefault("n_annealed", 0)
            training["config"] = {"l1_squared": 0.0, "chain_lifetime": 0} | training["config"]
    if state and record["kind"] == "RBMTopicModel" and state.get("word_scores") is None:
        state["word_scores"] = state["parameters"]["weights"].T
    if record["kind"] == "ConvolutionalRBM" and state.get("whitening"):
        state["whitening"] = {"damping": 0.0, "radius": 0.0} | state["whitening"]
    if old := state.get("predictor"):  # it may lack EASE, and say only who rated what
        old["seen"].setdefault("ratings", np.ones(len(old["seen"]["items"])))
        state["predictor"] = {"ease": None, "blend": 0.0} | old
    if trial := state.get("trial"):
        state["trial"] = {n: x for n, x in trial.items() if n not in ("merit", "shortfall")}
    return record


def _fences_around(bounds: np.ndarray) -> _Record:
    """Half a range beyond the training values, with no limit on a step."""
    values = bounds + np.diff(bounds, axis=0) * [[-0.5], [0.5]]
    return {"usual": bounds, "values": values, "steps": np.full(bounds.shape[1], np.inf)}


def _from_format_1(record: _Record) -> _Record:
    kind, state, run = record["kind"], record["state"], record.get("run")
    if kind == "RBM":
        state = _rbm(state, record["params"])
    elif kind == "RBMRecommender":
        state = state | {"trial": run and run["verdict"]}
    elif kind == "RBMTopicModel":
        record = record | {"encoding": None}
        names = "weights", "visible_bias", "hidden_bias", "precision"
        state = state | {"parameters": _machine(*(state["parameters"][name] for name in names))}
    elif "layers" in state:
        state = _made_of_rbms(kind, state)
    return record | {"state": state} | ({"run": _progress(run)} if run else {})


def _rbm(state: _Record, params: _Record) -> _Record:
    if training := state["memory"]:
        config = {name.removesuffix("_"): value for name, value in state["attributes"].items()}
        config |= {x: params[x] for x in ("algorithm", "centered", "l1", "sparsity_target")}
        config["jumps"] = params["optimizer"] != "auto" or params["learning_rate"] == "auto"
        learner = _learner(training["learner"])
        training = training | {"config": config, "n_epochs": None, "learner": learner}
    biases = state["intercept_visible"], state["intercept_hidden"]
    return {
        "parameters": _machine(state["components"].T, *biases, state["precision"]),
        "hidden": state["hidden"],
        "history": state["history"],
        "training": training,
        "log_partition": state["known"],
    }


def _made_of_rbms(kind: str, old: _Record) -> _Record:
    state = old | {"layers": list(map(_from_format_1, old["layers"]))}
    state |= {"log_partition": old["known"], "column_base": old.get("column_base")}
    if kind == "RBMClassifier":
        state["generative_weight"] = old["resolved"].get("generative_weight")
    if kind == "RBMImputer":
        state["linear"] = None
    if old["tuned"]:
        tuned = _parameters(old["tuned"])
        state["network" if "links" in tuned else "belief"] = tuned
    return state


def _progress(run: _Record) -> _Record:
    progress = run["progress"]
    return progress | {
        "key": run.get("key", progress["position"]["key"]),
        "stage": run.get("stage", 0),
        "step": progress["position"]["step"],
        "best": progress["best"] and _parameters(progress["best"]),
        "learner": _learner(run.get("learner", {})),
        "origin": run.get("origin"),
    }


def _learner(state: _Record) -> _Record:
    if "links" in state:  # of wake-sleep
        return {f"{part}.{n}": x for part in state for n, x in _learner(state[part]).items()}
    renamed = "optimizer_precision", "optimizer_visible_precision"
    return {name.replace(*renamed): array for name, array in state.items()}


def _parameters(tree: list[Any]) -> _Record:
    """Format 1 has them as nested lists, whose shape tells the kind of model."""
    first = tree[0]
    if isinstance(first, np.ndarray):
        return _machine(*tree) if len(tree) == 4 else {"weights": first, "hidden_bias": tree[1]}
    if first and isinstance(first[0], np.ndarray):
        return {"links": [_link(*link) for link in tree]}
    up, down, top = tree
    # Upward links stored a precision of 1, which was never learnt.
    links = {"up": [_link(x[0], x[1], None) for x in up], "down": [_link(*x) for x in down]}
    return links | {"top": _machine(*top)}


def _machine(
    weights: np.ndarray,
    visible_bias: np.ndarray,
    hidden_bias: np.ndarray,
    precision: np.ndarray | None,
) -> _Record:
    biases = {"visible_bias": visible_bias, "hidden_bias": hidden_bias}
    return {"weights": weights, **biases, "visible": _family(precision), "hidden": {}}


def _link(weights: np.ndarray, bias: np.ndarray, precision: np.ndarray | None) -> _Record:
    return {"weights": weights, "bias": bias, "layer": _family(precision)}


def _family(precision: np.ndarray | None) -> _Record:
    return {} if precision is None else {"precision": precision}
