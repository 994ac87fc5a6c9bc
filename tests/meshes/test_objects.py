"""Meshes as objects: their checks, parts, points, refinement and storage."""

import pickle
from dataclasses import replace

import meshio
import numpy as np
import pytest
import skfem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from lognormal_uq import meshes
from lognormal_uq.meshes.boxes import box
from lognormal_uq.meshes.parts import tagged
from lognormal_uq.meshes.refine import refine_mesh
from lognormal_uq.meshes.topology import facets_of
from lognormal_uq.meshes.write import write_mesh

STRAIGHT = [skfem.MeshLine1, skfem.MeshTri1, skfem.MeshQuad1, skfem.MeshTet1, skfem.MeshHex1]
CURVED = [skfem.MeshTri2, skfem.MeshQuad2, skfem.MeshTet2, skfem.MeshHex2]


def bent(kind):
    """The unit cube with x stretched by 1 + y^2 / 2 (its size 7/6), or by 1 + y / 2 if straight."""
    mesh = kind.from_mesh(STRAIGHT[1 + CURVED.index(kind)]().refined()) if kind in CURVED else None
    mesh = mesh or kind().refined(2)
    mesh = mesh.with_boundaries({tagged("left", 4): lambda x: x[0] == 0})
    mesh = mesh.with_subdomains({"half": lambda x: x[0] < 0.5})
    p = mesh.p.copy()
    if mesh.dim() > 1:
        p[0] *= 1 + p[1] ** (1 + (kind in CURVED)) / 2
    return replace(mesh, doflocs=p)


@pytest.mark.parametrize("kind", STRAIGHT + CURVED)
def test_sizes_add_up_to_the_integral(kind):
    exact = 1 if kind is skfem.MeshLine1 else 7 / 6 if kind in CURVED else 5 / 4
    assert_allclose(meshes.cell_sizes(bent(kind)).sum(), exact, rtol=1e-13)


@pytest.mark.parametrize("kind", STRAIGHT + CURVED)
def test_facets_are_those_of_scikit_fem(kind):
    facets, cell_facets = facets_of(replace(bent(kind)))
    assert_array_equal(facets, bent(kind).facets)
    assert_array_equal(cell_facets, bent(kind).t2f)


@pytest.mark.parametrize("kind", STRAIGHT + CURVED)
def test_located_points_map_back(kind):
    mesh = bent(kind)
    points = np.vstack([np.random.default_rng(0).random((50, mesh.dim())), mesh.p.T])
    cells, reference = meshes.locate(mesh, points)
    assert_allclose(mesh.mapping().F(reference[:, :, None], cells)[:, :, 0].T, points, atol=1e-12)
    with pytest.raises(ValueError, match=r"Point 1 at \(-1e-06.* outside"):
        meshes.locate(mesh, [[0.5] * mesh.dim(), [-1e-6] + [0.5] * (mesh.dim() - 1)])


@given(st.floats(0, 360))
def test_boundary_points_in_map_coordinates_are_inside(degrees):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    square, turn = skfem.MeshTri().refined(3), 1000 * np.array([[c, -s], [s, c]])
    mesh = skfem.MeshTri(turn @ square.p + [[5e5], [5e6]], square.t)
    points = mesh.p[:, mesh.facets[:, mesh.boundary_facets()]].mean(axis=1).T
    assert_array_equal(meshes.locate(mesh, points)[0], mesh.f2t[0, mesh.boundary_facets()])
    cells, reference = meshes.locate(mesh, points.round(3))  # as a surveyor writes them
    assert_allclose(mesh.mapping().F(reference[:, :, None], cells)[..., 0].T, points, 0, 2e-3)
    with pytest.raises(ValueError, match=r"'P7'.* outside"):
        meshes.locate(mesh, turn @ [0.5, -1e-3] + [5e5, 5e6], ["P7"])


def test_a_point_in_a_large_cell_beside_many_small_ones_is_found():
    mesh = skfem.MeshTri.init_tensor(np.r_[np.linspace(0, 1e-3, 200), 1], np.linspace(0, 1, 3))
    cell = meshes.locate(mesh, [2e-3, 0.2])[0]
    assert meshes.centroids(mesh)[0, cell] > 0.3


def test_an_unused_node_and_a_constant_z_do_not_change_the_solution():
    points = np.array([[9, 9, 0], [0, 0, 5], [1, 0, 5], [1, 1, 5], [0, 1, 5], [0.5, 0.5, 5]]).T
    mesh = skfem.MeshTri(points, np.array([[1, 2, 5], [2, 3, 5], [3, 4, 5], [4, 1, 5]]).T)
    mesh = mesh.with_boundaries({"south": lambda x: x[1] == 0})
    modes = lq.KLModes(mesh, np.ones((1, 4)))
    assert_allclose(lq.ResponseMap(modes, lq.PointValues([[0.5, 0.5]]))([0.0]), 1 / 12)
    assert not modes.mesh.p[1, modes.mesh.facets[:, modes.mesh.boundaries["south"]]].any()


def test_a_sound_mesh_is_returned_itself():
    mesh = skfem.MeshTri2.init_circle(1)
    assert meshes.prepare_mesh(mesh) is mesh


@pytest.mark.parametrize(
    ("points", "cells", "cause"),
    [
        ([[0, 0], [1, 1], [2, 2]], [[0, 1, 2]], "has no size"),
        ([[0, 0], [1, 0], [0, 1]], [[0, 1, 2], [2, 1, 0]], "listed twice"),
        ([[0, 0], [1, 0], [0, np.nan]], [[0, 1, 2]], "nan"),
        ([[0, 0], [1, 0], [0, 1]], [[0, 1, 3]], "numbered 0 to 2"),
        ([[0, 0, 0], [1, 0, 0], [0, 1, 1e-4]], [[0, 1, 2]], "surface in 3-D"),
        ([[0, 0], [1, 0], [0, 1], [1, 1]], [[0, 1, 2, 3]], "folded"),
    ],
)
def test_broken_meshes_are_refused(points, cells, cause):
    kind = skfem.MeshTri if len(cells[0]) == 3 else skfem.MeshQuad
    with pytest.raises(ValueError, match=cause):
        meshes.prepare_mesh(kind(np.array(points).T, np.array(cells).T))


@pytest.mark.parametrize("mesh", ["a.msh", skfem.MeshWedge1()])
def test_other_things_are_not_meshes(mesh):
    with pytest.raises(ValueError, match="read_mesh"):
        meshes.prepare_mesh(mesh)


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ("lefty", r"no boundary 'lefty'.*'left' \(tag 4\)"),
        (5, "no boundary 5"),
        (lambda x: x[0] == 0.5, "selects nothing"),
        (lambda x: x[0], "True or False"),
        (lambda x: x > 0, "True or False"),
        (1.5, "a name, a numeric tag or a function"),
    ],
)
def test_bad_parts_are_refused(part, cause):
    with pytest.raises(ValueError, match=cause):
        meshes.select_facets(bent(skfem.MeshLine1), part)


def test_a_side_is_found_by_exact_comparison():
    mesh = skfem.MeshTet.init_tensor(*[np.array([0, 0.1])] * 3)
    assert len(meshes.select_facets(mesh, lambda x: x[0] == 0.1)) == 2


def test_values_by_region():
    mesh = bent(skfem.MeshLine1).with_subdomains({"rest": lambda x: x[0] > 0.5})
    x = meshes.centroids(mesh)[0]
    values = meshes.cell_values(mesh, {"half": 2, "rest": lambda x: x[0]}, "f")
    assert_array_equal(values, np.where(x < 0.5, 2, x))
    assert_array_equal(meshes.cell_values(mesh, {"half": 2}, "f", default=0), 2 * (x < 0.5))
    for bad, cause in [
        ({"half": 2}, "leaves out 2 .* add the regions 'rest'"),
        ({"half": 2, None: 1}, "two values"),
        ([1, 2, 3], "4 cells"),
        (lambda x: np.ones(3), "one value for each point"),
        ("k", "cell data"),
    ]:
        with pytest.raises(ValueError, match=cause):
            meshes.cell_values(mesh, bad, "f")


@pytest.mark.parametrize("kind", STRAIGHT + CURVED)
def test_refining_keeps_shapes_and_groups(kind):
    mesh = bent(kind)
    fine, parent = refine_mesh(mesh)
    assert_allclose(np.bincount(parent, meshes.cell_sizes(fine)), meshes.cell_sizes(mesh))
    assert_array_equal(
        fine.subdomains["half"], np.flatnonzero(np.isin(parent, mesh.subdomains["half"]))
    )
    on_the_left = meshes.select_facets(fine, lambda x: abs(x[0]) < 1e-12)
    assert_array_equal(meshes.select_facets(fine, 4), on_the_left)
    assert_array_equal(meshes.cell_values(fine, np.arange(mesh.nelements), "f"), parent)


@pytest.mark.parametrize("kind", STRAIGHT + CURVED)
def test_state_and_pickle_keep_numbering_and_tags(kind):
    mesh = bent(kind)
    for again in meshes.mesh_from_state(meshes.mesh_state(mesh)), pickle.loads(pickle.dumps(mesh)):
        assert type(again) is kind
        assert_array_equal(again.p, mesh.p)
        assert_array_equal(again.facets, mesh.facets)
        assert_array_equal(meshes.select_facets(again, 4), mesh.boundaries["left"])


@pytest.mark.parametrize("kind", STRAIGHT)
def test_written_meshes_read_back_with_positive_volume(tmp_path, kind):
    mesh = bent(kind)
    write_mesh(tmp_path / "a.vtu", mesh, {}, {"size": meshes.cell_sizes(mesh)})
    again = lq.read_mesh(tmp_path / "a.vtu")
    assert_allclose(meshes.cell_sizes(again), again.cell_data["size"])
    if mesh.dim() == 3:
        x = mesh.p.T[meshio.read(tmp_path / "a.vtu").cells[0].data]
        assert (
            np.linalg.det(x[:, [1, 3, 4] if x.shape[1] == 8 else [1, 2, 3]] - x[:, :1]) > 0
        ).all()


def test_a_box_takes_a_side_in_map_coordinates():
    mesh = skfem.MeshTet().refined(1).scaled(0.1).translated((5e5, 5e6, -0.3))
    side = meshes.select_facets(mesh, box(mesh, "top", {"z": -0.2, "x": ["min", 5e5 + 0.05]}))
    assert len(side) == 4
    assert_allclose(mesh.p[2, mesh.facets[:, side]], -0.2)


def test_profiles():
    plane = lq.Plane(10, [1, -2], at=[5e5, 5e6])
    line = lq.Polyline([[0, 0], [2, 0], [2, 1]], [0, 4, 5])
    x = np.array([[[-1, 1], [3, 9]], [[0, -5], [0.5, 9]]], dtype=float)
    assert_allclose(line(x), [[0, 2], [4.5, 5]])
    assert_allclose(plane(np.array([[5e5 + 1], [5e6 + 2]])), [7])
    with pytest.raises(ValueError, match="1-D"):
        plane(np.zeros((1, 3)))
    with pytest.raises(ValueError, match="coincide"):
        lq.Polyline([[0, 0], [0, 0]], [1, 2])
