"""Shapes, names, batches, threads, storage and bad input."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import skfem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from lognormal_uq.storage import fingerprint, read_state, write_state

OUTPUTS = [lq.Outflow("west"), lq.PointValues([[0.4, 0.6], [0.2, 0.2]], names=["a/b", "c"])]
Y = np.random.default_rng(0).standard_normal((70, 7))
SQUARE = skfem.MeshTri().refined(2).with_defaults()
MODES = lq.KLModes(SQUARE, lambda x: x)


@pytest.fixture(autouse=True, scope="module")
def threads_for_any_work():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lognormal_uq.fem.engine._THREAD_WORK", 1)
        yield


@pytest.fixture(scope="module")
def model(aquifer):
    return aquifer(OUTPUTS)


def test_shapes(model):
    assert model(Y[0]).shape == (3,)
    assert [a.shape for a in model.value_and_jacobian(Y[0])] == [(3,), (3, 7)]
    assert [a.shape for a in model.value_and_jacobian(Y[:0])] == [(0, 3), (0, 3, 7)]
    assert model.solution(Y[:2]).shape == (2, 81) == (2, len(model.nodes))
    assert_array_equal(model(np.asfortranarray(Y)[::2]), model(Y)[::2])
    assert_array_equal(model([1] * 7), model(np.ones(7)))


def test_names_and_groups(aquifer):
    twins = [lq.Outflow(lambda x: x[0] == 0), lq.Outflow(lambda x: x[0] == 1)]
    others = [lq.Average("field", name="mean"), lq.PointValues([0.5, 0.25]), lq.Field()]
    model = aquifer(OUTPUTS + twins + others)
    first = ["outflow(west)", "a/b", "c", "outflow", "outflow #2", "mean", "u(0.5, 0.25)", "u[0]"]
    assert model.names[:8] == first
    assert model.groups.tolist() == [*range(7), *[7] * 81]


@given(
    start=st.integers(0, 35),
    n=st.integers(1, 35),
    threads=st.integers(1, 3),
    rank=st.integers(1, 9),
)
def test_a_result_does_not_depend_on_the_batch_or_the_threads(model, start, n, threads, rank):
    model, rows = model.project(np.random.default_rng(0).random((rank, 3))), slice(start, start + n)
    with lq.threads(threads):
        part = model.value_and_jacobian(Y[rows])
    for found, whole in zip(part, model.value_and_jacobian(Y), strict=True):
        assert_array_equal(found, whole[rows])


def test_calls_from_several_threads(aquifer, model):
    fresh = aquifer(OUTPUTS)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fresh.value_and_jacobian, np.split(Y, 14) * 3))
    assert_array_equal(np.vstack([j for _, j in results[14:28]]), model.value_and_jacobian(Y)[1])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_threads(model):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe()
    with lq.threads(2):
        expected = model(Y)
        child = context.Process(target=lambda: sender.send(model(Y)), daemon=True)
        child.start()
    assert receiver.poll(60)
    assert_array_equal(receiver.recv(), expected)
    child.join()


@pytest.mark.parametrize("degree", [1, 2])
def test_a_stored_model_gives_the_same_bits(aquifer, tmp_path, degree):
    model = aquifer(OUTPUTS, degree)
    with h5py.File(tmp_path / "model.h5", "w") as file:
        write_state(file, model.state())
        loaded = lq.ResponseMap.from_state(read_state(file))
    rebuilt = lq.ResponseMap(model.kl_modes, loaded.observable, loaded.pde)
    for copy in (loaded, pickle.loads(pickle.dumps(model)), rebuilt):
        assert fingerprint(copy.state()) == fingerprint(model.state())
        assert (copy.names, copy.description) == (model.names, model.description)
        for found, expected in zip(copy.evaluate(Y, 1, 1), model.evaluate(Y, 1, 1), strict=True):
            assert_array_equal(found, expected)
    other = [lq.Outflow("river"), lq.Average("field")]
    assert_array_equal(loaded.with_observable(other)(Y), aquifer(other, degree)(Y))
    fewer = aquifer(OUTPUTS, degree, n_modes=2)
    assert_array_equal(loaded.with_modes(fewer.kl_modes)(Y[:, :2]), fewer(Y[:, :2]))


def test_functions_are_stored_as_their_values():
    pde = lq.Diffusion(source=lambda x: x[0], dirichlet={lambda x: x[0] == 0: lambda x: x[1]})
    model = lq.ResponseMap(MODES, lq.Functional(lambda v, w: v * w.x[0]), pde)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.pde is copy.observable is None
    assert fingerprint(copy.state()) == fingerprint(model.state())
    assert_array_equal(copy(Y[:, :2]), model(Y[:, :2]))


@pytest.mark.parametrize("size", [1e4, -1e4, 1.7e308])
@pytest.mark.parametrize("method", ["__call__", "value_and_jacobian", "solution"])
def test_a_coefficient_out_of_range_names_its_rows(model, method, size):
    y = Y[:11].copy()
    y[[2, 9]] = size
    with pytest.raises(lq.SolveError, match=r"rows 2, 9 .*overflows or underflows") as caught:
        getattr(model, method)(y)
    error = pickle.loads(pickle.dumps(caught.value))
    expected = model.solution(Y[:11]) if method == "solution" else model(Y[:11])
    expected[[2, 9]] = np.nan
    assert error.rows == [2, 9]
    assert_array_equal(error.values, expected)


def test_multigrid_names_the_rows_out_of_range(model):
    iterative, y = lq.ResponseMap(model.kl_modes, OUTPUTS, model.pde, method="multigrid"), Y.copy()
    y[5] = 1e4
    with pytest.raises(lq.SolveError, match=r"row 5 .*overflows") as caught:
        iterative.value_and_vjp(y, np.ones(3))
    assert_allclose(np.delete(caught.value.values, 5, 0), np.delete(model(Y), 5, 0), atol=1e-12)


def test_a_solution_that_overflows_is_not_returned():
    modes = lq.KLModes(SQUARE, np.ones((1, 32)))
    model = lq.ResponseMap(modes, lq.Average(), lq.Diffusion(source=1e30, dirichlet=0.0))
    assert_allclose(model([690.0]), model([0.0]) * np.exp(-690.0), rtol=1e-14)
    with pytest.raises(lq.SolveError, match=r"row 1 .*broke down"):
        model([[0.0], [-690.0]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"dirichlet": {"west": 0.0}}, r"no boundary 'west'.*'left'"),
        ({"dirichlet": {lambda x: x[0] > 2: 0.0}}, "selects nothing"),
        ({"dirichlet": 0.0, "inflow": {"top": 1.0}}, "two conditions: dirichlet.*inflow on 'top'"),
        ({"inflow": {"top": 1.0}}, "Nothing fixes the level of u in the domain"),
        ({"robin": (0.0, 1.0)}, "Nothing fixes the level"),
        ({"robin": (-1.0, 1.0)}, "must not be negative"),
        ({"robin": {"top": 1.0}}, "must be a pair"),
        ({"dirichlet": np.nan}, "dirichlet is nan"),
        ({"dirichlet": [1.0, 2.0]}, "number or a function"),
        ({"dirichlet": lambda x: x}, "one value for each point"),
        ({"dirichlet": 0.0, "source": np.ones(5)}, "mesh has 32 cells"),
        ({"dirichlet": 0.0, "source": lambda x: np.inf * (1 + x[0])}, "source.* is inf"),
        ({"dirichlet": 0.0, "wells": ([[2.0, 0.5]], [1.0])}, "well 0.*outside the mesh"),
        ({"dirichlet": 0.0, "wells": ([[0.5, 0.5]], [1.0, 2.0])}, "one rate for each well"),
        ({"dirichlet": 0.0, "degree": 3}, "degree=3"),
        ({"dirichlet": 0.0, "anisotropy": [[1, 2], [2, 1]]}, "positive definite"),
        ({"dirichlet": 0.0, "anisotropy": [1, 2, 3]}, "mesh is 2-D"),
    ],
)
def test_bad_equations(data, message):
    with pytest.raises(ValueError, match=message):
        lq.ResponseMap(MODES, lq.Average(), lq.Diffusion(**data))


def test_a_floating_part_is_located():
    mesh = SQUARE + SQUARE.translated((3, 0))
    modes = lq.KLModes(mesh, lambda x: x)
    with pytest.raises(ValueError, match=r"25 nodes, one of them at \(3, 0\)"):
        lq.ResponseMap(modes, lq.Average(), lq.Diffusion(dirichlet={lambda x: x[0] == 0: 1.0}))
    pde = lq.Diffusion(dirichlet={lambda x: x[0] == 0: 1.0}, robin={lambda x: x[0] == 4: (1, 7)})
    assert_allclose(lq.ResponseMap(modes, lq.Average(), pde)([0.3, 0.1]), 4.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [], "at least one"),
        (lambda: lq.Average, "must be PointValues"),
        (lambda: lq.PointValues([[0.5, 0.5, 0.5]]), "mesh is 2-D"),
        (lambda: lq.PointValues([[0.5, np.nan]]), "is nan"),
        (lambda: lq.PointValues([[0.5, 0.5]], names=["a", "b"]), "1 points but 2 names"),
        (lambda: [lq.Average(name="a"), lq.Outflow(name="a")], "2 outputs are named 'a'"),
        (lambda: lq.Average("clay"), "no region 'clay'"),
        (lambda: lq.Functional(np.ones(25)), "LinearForm"),
        (lambda: lq.Outflow("fault"), "inner facets with no condition"),
    ],
)
def test_bad_observables(make, message):
    mesh = SQUARE.with_boundaries({"fault": lambda x: x[0] == 0.5}, boundaries_only=False)
    with pytest.raises(ValueError, match=message):
        lq.ResponseMap(lq.KLModes(mesh, lambda x: x), make())


def test_bad_samples(model):
    with pytest.raises(ValueError, match="there are 7 modes"):
        model(Y.T)
    with pytest.raises(ValueError, match=r"y\[0, 0\] is nan"):
        model(Y * np.nan)
    with pytest.raises(ValueError, match="w has shape"):
        model.value_and_vjp(Y, np.ones((3, 3)))


def test_a_result_that_cannot_fit_is_refused_with_its_size(aquifer):
    model = aquifer(lq.Field(), degree=2, n_modes=1).project(np.ones((2000, 289)))
    with pytest.raises(ValueError, match=r"needs about [\d,.]+ GB"):
        model.value_and_jacobian(np.zeros((10**7, 1)))
