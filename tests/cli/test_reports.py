import json
from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

from harmonium import RBM


def enumerated_log_likelihood(model, rows):
    def unnormalised(visible):
        fields = visible @ model.components_.T + model.intercept_hidden_
        return visible @ model.intercept_visible_ + np.logaddexp(0, fields).sum(axis=1)

    states = np.array(list(product([0, 1], repeat=6)))
    return unnormalised(rows).mean() - logsumexp(unnormalised(states))


def test_score_is_the_enumerated_log_likelihood(model, table, run):
    expected = enumerated_log_likelihood(model, table.to_numpy())
    assert json.loads(run("score named data.csv --json").out) == {
        "log_likelihood": pytest.approx(expected),
        "method": "exact",
        "std_error": 0,
        "rows": 80,
    }
    assert run("score named data.csv").out.startswith(f"log_likelihood  {expected:.6g}\n")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ais", "reverse_ais"])
def test_score_by_annealing(model, table, run, method):
    facts = json.loads(run(f"score named data.csv --json --method {method}").out)
    expected = enumerated_log_likelihood(model, table.to_numpy())
    assert facts["log_likelihood"] == pytest.approx(expected, abs=0.05)
    assert facts["method"] == method
    assert 0 < facts["std_error"] < 0.05 if method == "ais" else facts["std_error"] is None


def test_info_describes_a_model(model, table, run):
    facts = json.loads(run("info named --json").out)
    assert (facts["kind"], facts["visible_units"], facts["hidden_units"]) == ("RBM", 6, 3)
    assert (facts["feature_names"], facts["input_range"]) == (list(table), [0, 1])
    assert "'a', 'b', 'c', 'd', 'e' and 1 more" in run("info named").out


@pytest.mark.slow
def test_info_gives_a_kept_log_z_and_never_computes_one(run):
    model = RBM.from_parameters(np.zeros((30, 30)), np.zeros(30), np.zeros(30))
    model.save("model")
    assert json.loads(run("info model --json").out)["log_partition"] is None
    kept = model.log_partition()
    model.save("model")
    facts = json.loads(run("info model --json").out)
    assert (facts["log_partition"], facts["log_partition_method"]) == (kept.value, "ais")
