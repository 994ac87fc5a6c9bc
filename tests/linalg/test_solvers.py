"""Both solvers against dense linear algebra, on random networks and grids."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import spsolve

from lognormal_uq.linalg import LANES, TILE, Analysis, Laplacian, Method, as_lanes, empty_lanes


def network(n, links, rng):
    """Random links, often in several parts; every node leaks a little and has a load."""
    i, j = rng.integers(0, n, (2, links))
    nodes = np.arange(n)
    node, other = np.r_[i[i != j], nodes, nodes], np.r_[j[i != j], [n] * n, [n + 1] * n]
    weight = np.where(other == n, 0.01, 1.0) * rng.uniform(0.1, 1, len(node))
    return Laplacian(n, node, other, rng.integers(0, 20, len(node)), weight)


def grid(*shape):
    """A lattice that is grounded at one face, with one parameter a node."""
    nodes = np.arange(np.prod(shape)).reshape(shape)
    pairs = [(np.delete(nodes, -1, axis), np.delete(nodes, 0, axis)) for axis in range(len(shape))]
    pairs += [(nodes[0], 0 * nodes[0] + nodes.size), (nodes, 0 * nodes + nodes.size + 1)]
    node, other = (np.concatenate([np.ravel(pair[end]) for pair in pairs]) for end in (0, 1))
    return Laplacian(nodes.size, node, other, node.copy(), np.ones(len(node)))


def equations(laplacian, parameters):
    n, values = laplacian.n, laplacian.weight * parameters[laplacian.parameter]
    links = sparse.csr_array((values, (laplacian.node, laplacian.other)), (n + 2, n + 2))
    links = (links + links.T)[:n]
    matrix = sparse.diags_array(links[:, : n + 1].sum(axis=1)) - links[:, :n]
    return sparse.csc_array(matrix), links[:, [n + 1]].toarray()[:, 0]


def solve(laplacian, parameters, wish, wanted=None, loads=None):
    """Return the solutions (samples, n), and those for `loads` (TILE, n) as (samples, TILE, n)."""
    analysis, n, groups = Analysis(laplacian, wish), laplacian.n, -(-len(parameters) // LANES)
    method = Method(laplacian, analysis, np.ones(parameters.shape[1]), parameters[0])
    solver, position = method.solver(wanted=wanted), analysis.tree.position[:n]
    lanes = as_lanes(parameters)
    workspace, x = np.full((groups, solver.size, LANES), np.nan), empty_lanes(groups, n + 2)
    further = solver.factorize(lanes, workspace, x, len(parameters))
    z = np.zeros((groups, 1, n + 2, TILE, LANES))
    if loads is not None:
        z[:, 0, position] = loads.T[:, :, None]
        further(z)
    x, z = np.moveaxis(x[:, position], -1, 1), z[:, 0, position].transpose(0, 3, 2, 1)
    return x.reshape(-1, n)[: len(parameters)], z.reshape(-1, TILE, n)[: len(parameters)]


@pytest.mark.parametrize("wish", ["cholesky", "multigrid"])
@given(
    n=st.integers(1, 300),
    density=st.sampled_from([0, 0.5, 1.5, 4, 30]),
    samples=st.integers(1, 9),
    seed=st.integers(0, 99),
)
def test_random_networks(wish, n, density, samples, seed):
    rng = np.random.default_rng(seed)
    laplacian, loads = network(n, int(density * n), rng), rng.standard_normal((TILE, n))
    loads[0] = np.arange(n) == 0
    parameters = np.exp(rng.standard_normal((samples, 20)))
    for p, x, z in zip(parameters, *solve(laplacian, parameters, wish, loads=loads), strict=True):
        matrix, load = equations(laplacian, p)
        expected = np.linalg.solve(matrix.toarray(), np.vstack([load, loads]).T).T
        assert_allclose(np.vstack([x, z]), expected, atol=1e-10 * np.abs(expected).max())


@pytest.mark.parametrize("shape", [(700,), (70, 80), (14, 15, 16)])
def test_a_few_unknowns_or_one_sample_give_the_same_bits(shape):
    laplacian, rng = grid(*shape), np.random.default_rng(0)
    parameters, wanted = np.exp(rng.standard_normal((3, laplacian.n))), np.array([0, 333, 699])
    whole = solve(laplacian, parameters, "cholesky")[0]
    assert_allclose(whole[2], spsolve(*equations(laplacian, parameters[2])), rtol=1e-9)
    assert_array_equal(
        solve(laplacian, parameters, "cholesky", wanted)[0][:, wanted], whole[:, wanted]
    )
    assert_array_equal(solve(laplacian, parameters[2:], "cholesky")[0], whole[2:])


def test_a_chain_keeps_every_digit_at_any_contrast():
    laplacian = grid(5000)
    p = np.exp(30 * np.random.default_rng(1).standard_normal((2, 5000)))
    flows = np.cumsum(p[0, ::-1])[::-1]
    expected = np.cumsum(flows / np.r_[p[0, 0], p[0, :-1]])
    assert_allclose(solve(laplacian, p, "cholesky")[0][0], expected, rtol=1e-13)


@pytest.mark.parametrize("wish", ["cholesky", "multigrid"])
@pytest.mark.parametrize("bad", [0.0, -1.0, np.inf, np.nan])
def test_a_failed_sample_is_nan_and_spares_the_others(wish, bad):
    laplacian, parameters = grid(9, 9), np.ones((3, 82))
    laplacian.parameter[laplacian.other > laplacian.n] = 81
    parameters[1, :81] = bad
    with np.errstate(all="ignore"):
        x = solve(laplacian, parameters, wish)[0]
    assert np.isnan(x[1]).all()
    assert_allclose(x[2], spsolve(*equations(laplacian, parameters[2])))


def test_multigrid_copes_with_a_sample_far_from_the_mean():
    laplacian = grid(60, 60)
    parameters = np.exp(5 * np.random.default_rng(2).standard_normal((1, laplacian.n)))
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    found = solve(laplacian, parameters, "multigrid")[0]
    assert_allclose(found, solve(laplacian, parameters, "cholesky")[0], rtol=1e-6)
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_a_sample_that_multigrid_cannot_solve_goes_to_cholesky_alone(monkeypatch):
    laplacian, rng = grid(26, 26, 26), np.random.default_rng(3)
    parameters = np.exp(np.array([[0.1], [12], [0.3]]) * rng.standard_normal((3, laplacian.n)))
    loads, rescued = rng.random((TILE, laplacian.n)), []
    rescue = Method._rescue
    monkeypatch.setattr(Method, "_rescue", lambda m, p: rescued.append(p[0]) or rescue(m, p))
    found = solve(laplacian, parameters, "auto", loads=loads)
    assert set(rescued) == {parameters[1, 0]}
    monkeypatch.setattr("lognormal_uq.linalg.method.improve", lambda *given: given[-1])
    for ours, direct in zip(
        found, solve(laplacian, parameters, "cholesky", loads=loads), strict=True
    ):
        assert_array_equal(ours[1], direct[1])
        assert_allclose(ours, direct, rtol=1e-11)


def test_multigrid_lanes_do_not_wait_for_each_other():
    laplacian, rng = grid(9, 10, 11), np.random.default_rng(4)
    parameters = np.exp(np.linspace(0, 3, 9)[:, None] * rng.standard_normal((9, laplacian.n)))
    together = solve(laplacian, parameters, "multigrid")[0]
    for rows in (slice(0, 1), slice(3, 6), slice(8, 9)):
        assert_array_equal(solve(laplacian, parameters[rows], "multigrid")[0], together[rows])


@pytest.mark.parametrize(
    ("shape", "names"),
    [
        ((200, 200), ["cholesky"] * 3),
        ((16,) * 3, ["cholesky"] * 3),
        ((25,) * 3, ["multigrid", "multigrid", "cholesky"]),
    ],
)
def test_the_method_follows_the_pattern_and_the_number_of_loads(shape, names):
    laplacian = grid(*shape)
    method = Method(laplacian, Analysis(laplacian), *np.ones((2, laplacian.n)))
    assert [method.name(solves) for solves in (1, 2, 100)] == names
