"""Jacobians and their products against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq

MIXED = [
    lq.Outflow("west"),
    lq.Outflow("river"),
    lq.PointValues([[0.4, 0.6], [0.9, 0.05], [0.0, 0.3]]),
    lq.Outflow("south"),
    lq.Outflow("north"),
    lq.Average("field"),
    lq.Functional(lambda v, w: w.x[0] * v.grad[1]),
]


def differences(model, y):
    steps = 1e-5 * np.eye(model.n_modes)
    return np.stack([(model(y + step) - model(y - step)) / 2e-5 for step in steps], axis=-1)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(
    ("observable", "n_modes"),
    [(MIXED[0], 7), (MIXED[:2], 1), (MIXED, 11), (MIXED, 2), ([*MIXED, lq.Field()], 7)],
    ids=["one output", "few outputs", "many outputs", "few modes", "field"],
)
def test_jacobians_and_products(aquifer, observable, n_modes, degree):
    model, rng = aquifer(observable, degree, n_modes), np.random.default_rng(1)
    y, w = rng.standard_normal((11, n_modes)), rng.standard_normal((11, model.n_outputs))
    values, jacobians = model.value_and_jacobian(y)
    assert_array_equal(values, model(y))
    assert_allclose(jacobians, differences(model, y), atol=2e-8)  # the step's error is 1e-10
    assert_allclose(model.value_and_vjp(y, w)[1], np.einsum("no,nom->nm", w, jacobians), atol=1e-11)
    assert_allclose(model.value_and_vjp(y[0], w[0])[1], w[0] @ jacobians[0], atol=1e-11)


@pytest.mark.parametrize("dense", [False, True])
def test_misfit_gradient(aquifer, dense):
    model, rng = aquifer(MIXED), np.random.default_rng(2)
    y, data, root = rng.standard_normal((5, 7)), rng.standard_normal(9), rng.random((9, 9))
    precision = root @ root.T if dense else np.diag(root[0])
    values, jacobians = model.value_and_jacobian(y)
    found = model.value_and_misfit_gradient(y, data, precision if dense else root[0])
    assert_array_equal(found[0], values)
    assert_allclose(found[1], np.einsum("no,nom->nm", (values - data) @ precision, jacobians))


@given(rank=st.integers(1, 12), seed=st.integers(0, 99))
def test_a_projection_commutes_with_the_derivative(aquifer, rank, seed):
    model, rng = aquifer([*MIXED, lq.Field()]), np.random.default_rng(seed)
    y, matrix = rng.standard_normal((3, 7)), rng.standard_normal((rank, model.n_outputs))
    values, jacobians = model.value_and_jacobian(y)
    projected = model.project(matrix).value_and_jacobian(y)
    assert_allclose(projected[0], values @ matrix.T, atol=1e-11)
    assert_allclose(projected[1], matrix @ jacobians, atol=1e-11)


@given(rank=st.integers(1, 12), share=st.sampled_from([0, 0.5, 1]), seed=st.integers(0, 99))
def test_a_projected_jacobian_of_logarithms(aquifer, rank, share, seed):
    model, rng = aquifer([*MIXED, lq.Field()]), np.random.default_rng(seed)
    y, matrix = rng.standard_normal((6, 7)), rng.standard_normal((rank, model.n_outputs))
    values, jacobians = model.value_and_jacobian(y)
    logs = (rng.random(model.n_outputs) < share) & (np.abs(values).min(axis=0) > 0.01)
    found = model.value_and_projected_jacobian(y, matrix.copy(order="F"), logs)
    assert_array_equal(found[0], values)
    assert_allclose(
        found[1], matrix @ (jacobians / np.where(logs, values, 1)[..., None]), atol=1e-9
    )
    assert_array_equal(model.value_and_projected_jacobian(y[4], matrix, logs)[1], found[1][4])


def test_one_w_serves_every_sample(aquifer):
    model, rng = aquifer(MIXED), np.random.default_rng(5)
    y, w = rng.standard_normal((21, 7)), rng.standard_normal(18)[::2]
    assert_array_equal(model.value_and_vjp(y, w)[1], model.value_and_vjp(y, np.tile(w, (21, 1)))[1])


def test_evaluate_returns_everything_at_once(aquifer):
    model, y = aquifer(MIXED), np.random.default_rng(3).standard_normal((5, 7))
    values, jacobians, solution = model.evaluate(y, jacobian=True, solution=True)
    assert_array_equal(values, model(y))
    assert_array_equal(jacobians, model.value_and_jacobian(y)[1])
    assert_array_equal(solution, model.with_observable(lq.Field())(y))
    assert model.evaluate(y[0])[1:] == (None, None)


@pytest.mark.parametrize(
    "observable", [MIXED[0], MIXED[:4], [*MIXED, lq.Field()]], ids=["one", "many", "field"]
)
def test_multigrid_agrees_with_cholesky(aquifer, observable):
    direct, y = aquifer(observable, degree=2), np.random.default_rng(4).standard_normal((6, 7))
    iterative = lq.ResponseMap(direct.kl_modes, observable, direct.pde, method="multigrid")
    assert (direct.method, iterative.method) == ("cholesky", "multigrid")
    with lq.threads(2):
        results = iterative.evaluate(y, jacobian=True, solution=True)
    for found, expected in zip(results, direct.evaluate(y, True, True), strict=True):
        assert_allclose(found, expected, atol=1e-10)
    assert_array_equal(iterative(y[4]), results.values[4])
    assert (np.abs(results.values - direct(y)) <= iterative.round_off(results.values)).all()
