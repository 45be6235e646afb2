import gc
import pickle

import h5py
import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hybrid
import ketjit as kj
import ketjit.tensorflow

X, Y = hybrid.data()
exact = hybrid.closed_form(np)


def model(**options):
    layer = kj.tensorflow.Layer(hybrid.program(), ["x"], {"t": 0.1, "w": [[1.0, 0.2]]}, **options)
    return keras.Sequential([keras.Input((2,)), layer])


@pytest.mark.parametrize("method", [*hybrid.METHODS, "spsa"])
def test_fit_trains_in_a_graph(method):
    keras.utils.set_random_seed(0)
    trained = model(method=method)
    trained.compile(keras.optimizers.Adam(0.05), "mse")
    trained.fit(np.tile(X, (40, 1)), np.tile(Y, (40, 1)), batch_size=8, verbose=0)
    before, after = (np.mean((exact(X, *w) - Y) ** 2) for w in (model().get_weights(), trained.get_weights()))
    assert after < before / 100


def test_a_saved_model_loads_and_trains_on(tmp_path):
    first = model(method="finite-diff", step=1e-3, name="quantum")
    first.compile("adam", "mse")
    first.train_on_batch(X, Y)
    first.save(tmp_path / "model.keras")
    pickled, predicted = pickle.dumps(first), first.predict(X, verbose=0)
    first.train_on_batch(X, Y)
    weights, config = first.get_weights(), first.get_layer("quantum").get_config()
    del first
    keras.utils.clear_session()
    gc.collect()
    for loaded in keras.models.load_model(tmp_path / "model.keras"), pickle.loads(pickled):
        assert_allclose(loaded(X), predicted, atol=1e-7)
        assert loaded.get_layer("quantum").get_config() == config
        loaded.train_on_batch(X, Y)
        assert_allclose(loaded.get_weights()[1], weights[1], atol=1e-7)


def test_weights_are_saved_under_their_names(tmp_path):
    path = tmp_path / "model.weights.h5"
    model().save_weights(path)
    with h5py.File(path) as file:
        assert {name: value.shape for name, value in file["layers/layer/vars"].items()} == {
            "t": (),
            "w": (1, 2),
        }
    other = keras.Sequential([keras.Input((2,)), kj.tensorflow.Layer(hybrid.program())])
    other.load_weights(path)
    assert_allclose(other(X), exact(X, 0.1, np.array([[1.0, 0.2]])), atol=1e-6)


def test_several_inputs_and_a_wider_type():
    x, t = keras.Input((2,), dtype="float64"), keras.Input((), dtype="float64")
    output = kj.tensorflow.Layer(hybrid.program(), ["t", "x"], "ones", dtype="float64")([t, x])
    assert (output.shape, output.dtype) == ((None, 3), "float64")
    wide = X.astype(float)
    values = keras.Model([t, x], output).predict([wide[:, 0], wide], verbose=0)
    assert_allclose(values, exact(wide, wide[:, 0], np.ones((1, 2))), atol=1e-14)


def test_a_frozen_layer_costs_no_columns(monkeypatch):
    calls = hybrid.record_calls(monkeypatch)
    whole = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2), *model(trainable=False).layers])
    whole.compile("sgd", "mse")
    whole.train_on_batch(X, Y)
    assert hybrid.summary(calls) == [("values", None), ("vjp", [0, 1])]


def test_bad_arguments():
    with pytest.raises(kj.InputError, match=r"'w' the shape \(3,\)"):
        kj.tensorflow.Layer(hybrid.program(), init={"w": [1, 2, 3]})
    with pytest.raises(kj.InputError, match="damaged"):
        kj.tensorflow.Layer.from_config({"circuit": "{}", "inputs": ["x"]})
    with pytest.raises(ValueError, match=r"'x' must have the shape \(..., 2\)"):
        kj.tensorflow.Layer(hybrid.program())(keras.Input((5,)))
