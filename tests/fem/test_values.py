"""Values against closed forms, the plain solver and published data."""

import numpy as np
import pytest
import skfem
from numpy.testing import assert_allclose
from skfem.helpers import dot, grad

import lognormal_uq as lq
from benchmarks.harness import study
from benchmarks.problems import PROBLEMS

KINDS = {
    "line": (skfem.MeshLine, 1),
    "triangle": (skfem.MeshTri, 2),
    "quad": (skfem.MeshQuad, 2),
    "tetra": (skfem.MeshTet, 3),
    "hexahedron": (skfem.MeshHex, 3),
}


def unit_cube(kind, n):
    mesh_type, dim = KINDS[kind]
    axis = np.linspace(0, 1, n + 1)
    return mesh_type(axis) if dim == 1 else mesh_type.init_tensor(*[axis] * dim)


def uniform(mesh, **mean):
    return lq.KLModes(mesh, np.ones((1, mesh.nelements)), **mean)


def side(axis, value):
    return lambda x: x[axis] == value


@pytest.mark.parametrize("name", PROBLEMS)
def test_yardstick_problems_agree_with_the_plain_solver(name):
    problem, rng = PROBLEMS[name], np.random.default_rng(0)
    model, y = lq.ResponseMap(*study(problem)), rng.standard_normal((3, problem.modes))
    values, jacobians = model.value_and_jacobian(y)
    assert_allclose(values, problem.response(y), rtol=1e-10)
    step = 1e-4 * rng.standard_normal(problem.modes)
    differences = (problem.response(y + step) - problem.response(y - step)) / 2
    assert_allclose(jacobians @ step, differences, atol=1e-6 * np.abs(differences).max())


def test_aristoff_bangerth_vectors(outside):
    def blocks(x):
        return np.floor(8 * x[0]) + 8 * np.floor(8 * x[1]) == np.arange(64)[:, None]

    points = [(i / 14, j / 14) for i in range(1, 14) for j in range(1, 14)]
    modes, pde = lq.KLModes(unit_cube("quad", 32), blocks), lq.Diffusion(10.0, dirichlet=0.0)
    folder = outside / "aristoff_bangerth"
    theta = [np.loadtxt(folder / f"input.{n}.txt").ravel() for n in range(5)]
    published = [np.loadtxt(folder / f"output.{n}.z.txt").ravel() for n in range(5)]
    values = lq.ResponseMap(modes, lq.PointValues(points), pde)(np.log(theta))
    assert_allclose(values, published, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("axis", "expected"), [(0, 131.768021), (1, 3.213267)])
def test_spe10_effective_permeability(outside, axis, expected):
    permeability = np.loadtxt(outside / "spe10_model1" / "perm_mD_20x100.txt")
    size = 2500.0, 50.0
    mesh = skfem.MeshQuad.init_tensor(np.linspace(0, size[0], 101), np.linspace(0, size[1], 21))

    def mean(x):
        return np.log(permeability[(x[1] // 2.5).astype(int), (x[0] // 25).astype(int)])

    inlet, outlet = side(axis, 0), side(axis, size[axis])
    pde = lq.Diffusion(dirichlet={inlet: 1.0, outlet: 0.0})
    outputs = [lq.Outflow(outlet), lq.Outflow(inlet)]
    flows = lq.ResponseMap(uniform(mesh, log_mean=mean), outputs, pde)([0.0])
    assert_allclose(flows[0] * size[axis] / size[1 - axis], expected, rtol=2e-7)
    assert_allclose(-flows[1], flows[0], rtol=1e-11)


def test_one_mode_on_a_line_has_the_known_moments():
    mesh = unit_cube("line", 16)
    model = lq.ResponseMap(lq.KLModes(mesh, np.full((1, 16), 0.5)), lq.PointValues([0.5]))
    y, weights = np.polynomial.hermite_e.hermegauss(30)
    values, weights = model(y[:, None])[:, 0], weights / weights.sum()
    assert_allclose(weights @ values, 0.14164356, rtol=1e-7)
    assert_allclose(weights @ (values - weights @ values) ** 2, 5.6983727e-3, rtol=1e-7)
    assert "default model problem" in model.description


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("kind", ["triangle", "quad", "tetra", "hexahedron"])
def test_fixed_sides_share_the_source_and_closed_ones_give_zero(kind, degree):
    sides = [side(0, 0), side(0, 1), side(1, 0), side(1, 1)]
    pde = lq.Diffusion(source=1.0, dirichlet={sides[0]: 0.0, sides[1]: 0.0}, degree=degree)
    model = lq.ResponseMap(uniform(unit_cube(kind, 3)), list(map(lq.Outflow, sides)), pde)
    flows = model([0.3])
    assert_allclose(flows[:2], 0.5, rtol=1e-13)
    assert (flows[2:] == 0).all()


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_manufactured_solution_converges_at_the_full_order(kind, degree):
    """u = exp(k . x), a = exp(m . x), with a tensor and all three kinds of boundary."""
    dim = KINDS[kind][1]
    k, m = np.array([0.9, -0.7, 0.5])[:dim], np.array([0.6, 0.4, -0.5])[:dim]
    tensor = np.array([[2.0, 0.5, 0.1], [0.5, 1.0, 0.2], [0.1, 0.2, 1.5]])[:dim, :dim]

    def u(x):
        return np.exp(np.tensordot(k, x, 1))

    def flux(x, axis):
        return np.exp(np.tensordot(m, x, 1)) * u(x) * (tensor @ k)[axis]

    pde = lq.Diffusion(
        source=lambda x: -sum((k + m)[i] * flux(x, i) for i in range(dim)),
        dirichlet={lambda x: (x == 0).any(axis=0): u},
        robin={side(0, 1): (lambda x: 1 + x[-1], lambda x: u(x) + flux(x, 0) / (1 + x[-1]))},
        inflow={side(i, 1): (lambda x, i=i: flux(x, i)) for i in range(1, dim)},
        degree=degree,
        anisotropy=tensor,
    )
    errors = []
    for n in (3, 6) if dim == 3 else (8, 16):
        modes = lq.KLModes(unit_cube(kind, n), lambda x: (m @ x)[None])
        model = lq.ResponseMap(modes, lq.Field(), pde)
        errors.append(np.sqrt(np.mean((model([1.0]) - u(model.nodes.T)) ** 2)))
    assert np.log2(errors[0] / errors[1]) > degree + 0.75


@pytest.mark.parametrize(
    ("mesh", "element", "degree"),
    [
        (skfem.MeshTri.init_circle(2), skfem.ElementTriP2(), 2),
        (skfem.MeshTri2.init_circle(2), skfem.ElementTriP2(), 2),
        (skfem.MeshTri2.init_circle(2), skfem.ElementTriP1(), 1),
        (unit_cube("quad", 4).morphed(lambda x: x[0] * (1 + x[1] / 3)), skfem.ElementQuad1(), 1),
        (
            unit_cube("hexahedron", 2).morphed(lambda x: x[0] + x.prod(0) / 4),
            skfem.ElementHex1(),
            1,
        ),
        (skfem.MeshTet.init_ball(1), skfem.ElementTetP2(), 2),
    ],
)
def test_distorted_and_curved_cells_agree_with_scikit_fem(mesh, element, degree):
    log_a = np.random.default_rng(1).standard_normal(mesh.nelements)
    cells, facets = skfem.Basis(mesh, element), skfem.FacetBasis(mesh, element)
    form = skfem.BilinearForm(lambda u, v, w: np.exp(log_a)[:, None] * dot(grad(u), grad(v)))
    mass, one = skfem.BilinearForm(lambda u, v, _: u * v), skfem.LinearForm(lambda v, _: v)
    matrix = form.assemble(cells) + 3 * mass.assemble(facets)
    u = skfem.solve(matrix, 2 * one.assemble(cells) + 3 * 5 * one.assemble(facets))
    slope = skfem.LinearForm(lambda v, w: w.x[1] * grad(v)[0])
    pde = lq.Diffusion(source=2.0, robin=(3.0, 5.0), degree=degree)
    outputs = [lq.Average(), lq.Functional(slope), lq.Field()]
    values = lq.ResponseMap(lq.KLModes(mesh, log_a[None]), outputs, pde)([1.0])
    weights = one.assemble(cells)
    expected = np.r_[weights @ u / weights.sum(), slope.assemble(cells) @ u, u]
    assert_allclose(values, expected, atol=5e-9, rtol=0)  # the rules differ on a warped face


def test_a_well_on_a_line_gives_the_green_function():
    pde = lq.Diffusion(dirichlet=0.0, wells=([0.3], [2.0]))
    outputs = [lq.PointValues([0.25, 0.5]), lq.Outflow(side(0, 0)), lq.Outflow(side(0, 1))]
    values = lq.ResponseMap(uniform(unit_cube("line", 4)), outputs, pde)([0.0])
    assert_allclose(values, [2 * 0.25 * 0.7, 2 * 0.3 * 0.5, 1.4, 0.6], rtol=1e-14)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(
    ("condition", "head"),
    [("dirichlet", 2.0), ("robin", (8.0, 3.0)), ("inflow", 8.0)],
)
def test_a_river_inside_the_domain_feeds_both_banks(condition, head, degree):
    """Each condition gives u = 2 on the river, and so a flow of 4 to either side."""
    mesh = unit_cube("triangle", 4).with_boundaries({"river": side(0, 0.5)}, boundaries_only=False)
    data = {"dirichlet": {lambda x: x[0] % 1 == 0: 0.0}}
    data.setdefault(condition, {})["river"] = head
    outputs = [lq.PointValues([[0.5, 0.3], [0.25, 0.6]]), lq.Outflow("river"), lq.Outflow()]
    model = lq.ResponseMap(uniform(mesh), outputs, lq.Diffusion(degree=degree, **data))
    assert_allclose(model([0.0]), [2, 1, -8, 8], rtol=1e-13)


def test_sources_and_tensors_by_region():
    mesh = unit_cube("quad", 4).with_subdomains({"west": lambda x: x[0] < 0.5})
    pde = lq.Diffusion(
        source={"west": 2.0}, dirichlet={side(0, 1): 0.0}, anisotropy={"west": [4.0, 9.0]}
    )
    outputs = [lq.PointValues([[0.0, 0.5], [0.5, 0.5]]), lq.Average(lambda x: x[0] > 0.5)]
    values = lq.ResponseMap(uniform(mesh), outputs, pde)([0.0])
    assert_allclose(values, [0.5 + 0.25 / 4, 0.5, 0.25], rtol=1e-13)


def test_a_node_between_two_fixed_values_takes_their_mean():
    pde = lq.Diffusion(dirichlet={side(0, 0): 1.0, side(1, 0): 4.0})
    corner = [[0, 0, 0], [0, 0, 0.5], [0, 0.5, 0]]
    model = lq.ResponseMap(uniform(unit_cube("tetra", 2)), lq.PointValues(corner), pde)
    assert model([0.0]).tolist() == [2.5, 2.5, 1.0]


def test_an_unused_first_node_is_harmless():
    points = np.array([[9, 9], [0, 0], [1, 0], [1, 1], [0, 1], [0.5, 0.5]]).T
    mesh = skfem.MeshTri(points, np.array([[1, 2, 5], [2, 3, 5], [3, 4, 5], [4, 1, 5]]).T)
    assert_allclose(lq.ResponseMap(uniform(mesh), lq.PointValues([0.5, 0.5]))([0.0]), 1 / 12)


@pytest.mark.parametrize("mesh_type", [skfem.MeshTri, skfem.MeshQuad])
def test_map_coordinates_cost_no_accuracy(mesh_type):
    square, angle = mesh_type().refined(3), np.pi / 6
    turn = 1000 * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    site = mesh_type(turn @ square.p + [[5e5], [5e6]], square.t)
    values = []
    for mesh, source in ((square, 1e6), (site, 1.0)):
        midpoints = mesh.p[:, mesh.facets[:, mesh.boundary_facets()]].mean(axis=1).T
        pde = lq.Diffusion(source=source, robin=(np.sqrt(source) / 1000, 0.0))
        values.append(lq.ResponseMap(uniform(mesh), lq.PointValues(midpoints), pde)([0.0]))
    assert len(values[1]) == 32
    assert_allclose(values[1], values[0], rtol=1e-10)  # the nodes themselves are rounded to 1e-9 m
    assert not lq.ResponseMap(uniform(site), lq.PointValues(midpoints))([0.0]).any()
    outside = lq.PointValues([site.p[:, 0] - turn[:, 0] / 1000], names=["MW-7"])
    with pytest.raises(ValueError, match=r"MW-7.*outside the mesh"):
        lq.ResponseMap(uniform(site), outside)


def test_a_mesh_with_no_free_node():
    pde = lq.Diffusion(source=1.0, dirichlet=lambda x: x[0])
    model = lq.ResponseMap(uniform(skfem.MeshTri()), [lq.Average(), lq.Outflow()], pde)
    values, jacobian = model.value_and_jacobian([0.4])
    assert_allclose(values, [0.5, 1.0])
    assert_allclose(jacobian, 0, atol=1e-15)
