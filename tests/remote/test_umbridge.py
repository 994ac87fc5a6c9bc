"""The server against the real UM-Bridge client, all on loopback."""

import numpy as np
import pytest
import requests
import umbridge
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from benchmarks.harness import study
from benchmarks.problems import Problem

PROBLEM = Problem(1, 32, 3, 3.0, 0.3, 0.5, "sensors")
Y = [0.3, -1.0, 0.5]


@pytest.fixture(scope="module")
def models():
    modes, observable, pde = study(PROBLEM)
    surrogate = lq.fit_surrogate(modes, observable, pde=pde, tol=1e-3, activation=None)
    return {"solver": surrogate.model, "surrogate": surrogate}


@pytest.fixture(scope="module")
def server(models):
    with lq.Server(models, port=0) as running:
        yield running


def test_the_server_listens_on_loopback_by_default(server):
    assert server.socket.getsockname()[0] == "127.0.0.1"
    assert umbridge.supported_models(server.url) == ["solver", "surrogate"]


@pytest.mark.parametrize(("name", "tolerance"), [("solver", 1e-8), ("surrogate", 1e-3)])
def test_values_and_derivatives_reach_the_client(server, models, name, tolerance):
    client = umbridge.HTTPModel(server.url, name)
    assert (client.get_input_sizes(), client.get_output_sizes()) == ([3], [5])
    assert_array_equal(client([Y]), [models[name](Y)])
    steps = 1e-5 * np.eye(3)
    jacobian = (PROBLEM.response(Y + steps) - PROBLEM.response(Y - steps)).T / 2e-5
    sens, vec = [1, 0, -2, 0.5, 0], [1, 2, -1]
    assert_allclose(client.gradient(0, 0, [Y], sens), sens @ jacobian, atol=tolerance)
    assert_allclose(client.apply_jacobian(0, 0, [Y], vec), jacobian @ vec, atol=tolerance)
    assert not client.supports_apply_hessian()


def test_bad_requests_get_the_protocols_errors_and_the_server_goes_on(server):
    client = umbridge.HTTPModel(server.url, "solver")
    for parameters, message in [
        ([[1.0]], "list of 3"),
        ([Y, Y], "one vector"),
        ([[1e9] * 3], "overflow"),
    ]:
        with pytest.raises(Exception, match=f"InvalidInput.*{message}"):
            client(parameters)
    with pytest.raises(Exception, match="must be 0"):
        client.gradient(1, 0, [Y], [0] * 5)
    for route, body, kind in [
        ("Evaluate", "not json", "InvalidInput"),
        ("Evaluate", '{"name": "solver"}', "InvalidInput"),
        ("Evaluate", '{"name": "nobody"}', "ModelNotFound"),
        ("ApplyHessian", '{"name": "solver"}', "UnsupportedFeature"),
    ]:
        assert requests.post(f"{server.url}/{route}", body).json()["error"]["type"] == kind
    assert_allclose(client([Y]), PROBLEM.response(np.array([Y])))


def test_fit_chaos_accepts_a_served_model(server):
    client = umbridge.HTTPModel(server.url, "solver")
    surrogate = lq.fit_chaos(client, [1, 0.5, 0.2], tol=1e-2, test_solves=32, activation=None)
    y = np.random.default_rng(0).standard_normal((50, 3))
    truth = PROBLEM.response(y)
    assert (np.std(surrogate(y) - truth, axis=0) < 2e-2 * truth.std(axis=0)).all()


def test_a_served_model_has_the_solvers_log_density(server, models):
    data, client = models["solver"](Y), umbridge.HTTPModel(server.url, "solver")
    far, near = (lq.LogPosterior(m, data, 0.01) for m in (client, models["solver"]))
    y = np.eye(3)
    for found, expected in zip(far.value_and_gradient(y), near.value_and_gradient(y), strict=True):
        assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("derivative", ["gradient", "apply_jacobian", None])
def test_several_vectors_and_each_kind_of_derivative(derivative):
    matrix = np.arange(12.0).reshape(4, 3)
    blocks = [np.hsplit(rows, [2]) for rows in np.vsplit(matrix, [1])]

    class Model(umbridge.Model):
        def get_input_sizes(self, config):
            return [2, 1]

        def get_output_sizes(self, config):
            return [1, 3]

        def __call__(self, parameters, config):
            return np.split(config["scale"] * matrix @ np.concatenate(parameters), [1])

        def gradient(self, out_wrt, in_wrt, parameters, sens, config):
            return sens @ blocks[out_wrt][in_wrt] * config["scale"]

        def apply_jacobian(self, out_wrt, in_wrt, parameters, vec, config):
            return blocks[out_wrt][in_wrt] @ vec * config["scale"]

    model = Model("linear")
    for feature in ("evaluate", derivative):
        setattr(model, f"supports_{feature}", lambda: True)
    function = lq.UMBridgeFunction(model, {"scale": 2})
    assert_allclose(function([Y]), [2 * matrix @ Y])
    gradient = lq.LogPosterior(function, np.zeros(4), 1.0).value_and_gradient(Y)[1]
    assert_allclose(gradient, -(4 * matrix.T @ matrix + np.eye(3)) @ Y)
    if derivative is None:
        assert function.value_and_jacobian is None
    else:
        assert_array_equal(function.value_and_jacobian([Y])[1], [2 * matrix])
