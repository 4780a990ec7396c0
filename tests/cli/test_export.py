import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import tastes

from harmonium import RBMRecommender


def test_the_graph_gives_the_models_features(run, refused, model, table):
    run("export plain -o model.onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    session, rows = onnxruntime.InferenceSession("model.onnx"), table.to_numpy(np.float32)
    (features,) = session.run(None, {session.get_inputs()[0].name: rows})
    assert_allclose(features, model.transform(table), atol=1e-5)
    assert "--force" in refused("export plain -o model.onnx")


def test_a_model_without_a_graph_is_refused(refused):
    RBMRecommender(2, n_iter=1).fit(tastes()[0][:40]).save("films")
    assert "has no ONNX graph" in refused("export films -o model.onnx")
