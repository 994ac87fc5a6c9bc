"""Mesh files, against areas and counts that are known without the reader."""

import re
import textwrap

import meshio
import numpy as np
import pytest
import skfem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from lognormal_uq.meshes import cell_sizes, cell_values, centroids, select_cells, select_facets

SQUARE = np.array([[0, 0, 7], [1, 0, 7], [1, 1, 7], [0, 1, 7], [2, 0.5, 7]], dtype=float)

# Two triangles. The curve and the surface are each in two groups, and the name "edge" is both.
GMSH_41 = """$MeshFormat
4.1 0 8
$EndMeshFormat
$PhysicalNames
2
1 1 "edge"
2 1 "edge"
$EndPhysicalNames
$Entities
0 3 1 0
1 0 0 0 1 0 0 2 1 9 0
2 0 0 0 1 1 0 1 -4 0
3 0 0 0 0 1 0 0 0
1 0 0 0 1 1 0 2 1 7 0
$EndEntities
$Nodes
1 5 1 50
2 1 0 5
50
1
2
3
4
9 9 9
0 0 0
1 0 0
1 1 0
0 1 0
$EndNodes
$Elements
4 5 1 5
1 1 1 1
1 1 2
1 2 1 1
2 1 3
1 3 1 1
3 1 4
2 1 2 2
4 1 2 3
5 1 3 4
$EndElements
"""

# The same, in the format that lists a cell again for each of its groups.
GMSH_22 = """$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
2
1 1 "edge"
2 1 "edge"
$EndPhysicalNames
$Nodes
5
50 9 9 9
1 0 0 0
2 1 0 0
3 1 1 0
4 0 1 0
$EndNodes
$Elements
8
1 1 2 1 1 1 2
2 1 2 9 1 1 2
3 1 2 4 2 1 3
4 1 2 0 3 1 4
5 2 2 1 1 1 2 3
6 2 2 7 1 1 2 3
7 2 2 1 1 1 3 4
8 2 2 7 1 1 3 4
$EndElements
"""

ABAQUS = """*Heading
** two node blocks, labels with gaps, and sets that are defined in pieces
*Node
10, 0., 0.
20, 1., 0.
*NODE, NSET=top
30, 1., 1.
40, 0., 1.
50, 2., 0.5
*Element, type=CPS4
7, 10, 20, 30, 40
*Element, type=cps3, elset=Tip
9, 20, 50, 30
*Elset, elset=body, generate
7, 7
*Elset, elset=all
body
*Elset, elset=ALL
tip,
*Nset, nset=left
10, 40
"""


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def midpoints(mesh, boundary):
    return mesh.p[:, mesh.facets[:, select_facets(mesh, boundary)]].mean(axis=1).T


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("ogs_geolayers_2d.msh", 9e8),
        ("petsc_square_bin_physnames.msh", 1),
        ("petsc_square_quad.msh", 0.1),
        ("petsc_gmsh-3d-binary-64.msh", 1),
        ("skfem_quadratic_tri.msh", 0.7853890707),
        ("firedrake_stokes-control.msh", 280.8658283817),
        ("skfem_mixedtriquad.msh", 0.3864440765),
    ],
)
def test_public_files_have_their_size(outside, name, size):
    assert_allclose(cell_sizes(lq.read_mesh(outside / "meshes" / name)).sum(), size, rtol=2e-10)


def test_public_files_have_their_groups(outside):
    layers = lq.read_mesh(outside / "meshes/ogs_geolayers_2d.msh")
    assert set(layers.boundaries) == {"Left", "Bottom", "Right", "Top"}
    assert set(layers.subdomains) == {f"SedimentLayer{i}" for i in "123"} | {"RockBed"}
    assert_array_equal(select_cells(layers, 8), select_cells(layers, "RockBed"))
    numbered = lq.read_mesh(outside / "meshes/firedrake_stokes-control.msh")
    assert [len(select_facets(numbered, tag)) for tag in range(1, 6)] == [10, 10, 30, 16, 30]
    cube = lq.read_mesh(outside / "meshes/petsc_gmsh-3d-binary-64.msh")
    assert (len(select_facets(cube, "boundary")), len(select_facets(cube, None))) == (160, 240)


@pytest.mark.parametrize(
    ("name", "cause"), [("pyvista_mesh.xdmf", "surface in 3-D"), ("abaqus_2D_CPE3.inp", "CPE3")]
)
def test_public_files_are_refused_with_the_cause(outside, name, cause, capsys):
    with pytest.raises(ValueError, match=cause):
        lq.read_mesh(outside / "meshes" / name)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("text", [GMSH_41, GMSH_22], ids=["4.1", "2.2"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_gmsh_groups_may_overlap_share_names_and_lie_inside(tmp_path, text, line_end):
    mesh = lq.read_mesh(written(tmp_path, "a.MSH", text.replace("\n", line_end)))
    assert mesh.p.shape == (2, 4)
    assert [list(select_cells(mesh, part)) for part in ("edge", 1, 7, "7")] == [[0, 1]] * 4
    assert [midpoints(mesh, part).tolist() for part in ("edge", 1, 9)] == [[[0.5, 0]]] * 3
    assert midpoints(mesh, 4).tolist() == [[0.5, 0.5]]
    assert set(mesh.boundaries) == {"edge", "9", "4"}


@pytest.mark.parametrize("text", [GMSH_41, GMSH_22], ids=["4.1", "2.2"])
def test_a_gmsh_file_cut_short_anywhere_is_refused(tmp_path, text):
    for end in range(0, len(text) - len("Elements\n"), 7):
        with pytest.raises(ValueError, match="Cannot read the mesh"):
            lq.read_mesh(written(tmp_path, "a.msh", text[:end]))


def test_a_line_that_is_not_in_the_mesh_is_left_out_aloud(tmp_path):
    with pytest.warns(UserWarning, match="group '4' is left out"):
        mesh = lq.read_mesh(written(tmp_path, "a.msh", GMSH_22.replace("4 2 1 3", "4 2 2 4")))
    assert "4" not in mesh.boundaries


def test_cells_in_no_group_are_not_dropped_in_silence(tmp_path):
    cells = [("triangle", [[0, 1, 2], [0, 2, 3]]), ("line", [[0, 1], [2, 4]])]
    meshio.Mesh(SQUARE, cells).write(tmp_path / "a.vtu")
    with pytest.warns(UserWarning, match="1 of the file's 1-D cells are left out"):
        assert lq.read_mesh(tmp_path / "a.vtu").nelements == 2


def test_groups_that_gmsh_lost_in_saving_are_pointed_out(tmp_path):
    text = re.sub(r"(?m)^(\d \d 2) \d(?= \d \d \d)", r"\1 0", GMSH_22)
    with pytest.warns(UserWarning, match="Mesh.SaveAll"):
        assert lq.read_mesh(written(tmp_path, "a.msh", text)).boundaries is None


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("Nodes", "ParametricNodes", "SaveParametric"), ("4 1 2 0 3", "4 1 0", "some of its line")],
)
def test_gmsh_forms_that_meshio_lacks_are_refused_with_a_remedy(tmp_path, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        lq.read_mesh(written(tmp_path, "a.msh", GMSH_22.replace(old, new)))


def test_a_name_is_found_however_its_accents_are_encoded(tmp_path):
    text = textwrap.indent(GMSH_22, " ").replace("edge", "S\u00fcd")
    (tmp_path / "a.msh").write_text(text, encoding="utf-8")
    assert midpoints(lq.read_mesh(tmp_path / "a.msh"), "Su\u0308d").tolist() == [[0.5, 0]]


def test_abaqus_sets_reach_the_right_cells(tmp_path):
    head, elements = ABAQUS.split("*Element, type=CPS4")
    written(tmp_path, "cells.inp", "*Element, type=CPS4" + elements)
    mesh = lq.read_mesh(written(tmp_path, "a.inp", head + "*Include, input=cells.inp\n"))
    areas = {name: cell_sizes(mesh)[cells].sum() for name, cells in mesh.subdomains.items()}
    assert areas == {"Tip": 0.5, "body": 1, "all": 1.5}
    assert midpoints(mesh, "left").tolist() == [[0, 0.5]]
    assert len(select_facets(mesh, "top")) == 2


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("*Node\n10, 5., 5.\n", "node numbers repeat"),
        ("*Instance, name=a, part=b\n1., 0., 0.\n", "assembly"),
        ("*Element, type=CPS3\n11, 10, 20, 99\n", "node 99"),
    ],
)
def test_abaqus_files_that_are_not_one_flat_mesh_are_refused(tmp_path, more, cause):
    with pytest.raises(ValueError, match=cause):
        lq.read_mesh(written(tmp_path, "a.inp", ABAQUS + more))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.vtu", {}),
        ("a.vtu", {"binary": False}),
        ("a.xdmf", {}),
        ("a.xdmf", {"data_format": "XML"}),
        ("a.msh", {"file_format": "gmsh22", "binary": True}),
        ("a.msh", {"file_format": "gmsh22", "binary": False}),
    ],
)
def test_mixed_cells_are_split_and_their_data_follow(tmp_path, name, options):
    tags = {key: [[3], [5]] for key in ("gmsh:physical", "gmsh:geometrical")}
    cells = [("quad", [[0, 1, 2, 3]]), ("triangle", [[1, 4, 2]])]
    data = tags | ({} if options.get("binary") is False else {"k": [[0.25], [4.0]]})
    meshio.Mesh(SQUARE, cells, cell_data=data).write(tmp_path / name, **options)
    mesh = lq.read_mesh(tmp_path / name)
    assert isinstance(mesh, skfem.MeshTri1)
    assert [cell_sizes(mesh)[select_cells(mesh, tag)].sum() for tag in (3, 5)] == [1, 0.5]
    expected = np.where(centroids(mesh)[0] < 1, 0.25, 4)
    assert_array_equal(cell_values(mesh, [0.25, 4], "k"), expected)
    if "k" in data:
        assert_array_equal(lq.KLModes(mesh, [[1, 1]], log_mean="k").log_mean, expected)


def test_an_abaqus_line_has_its_middle_node_in_the_middle(tmp_path):
    nodes = "*NODE\n1,0,0\n2,2,0\n3,0,2\n4,1,0\n5,1,1\n6,0,1\n"
    cells = "*ELEMENT,TYPE=T3D3,ELSET=base\n1,1,4,2\n*ELEMENT,TYPE=CPS6\n2,1,2,3,4,5,6\n"
    (tmp_path / "a.inp").write_text(nodes + cells)
    mesh = lq.read_mesh(tmp_path / "a.inp")
    assert_array_equal(mesh.p[:, mesh.facets[:, select_facets(mesh, "base")[0]]], [[0, 2], [0, 0]])


def test_gmsh_values_go_by_element_number(tmp_path):
    view = '$ElementData\n1\n"k"\n1\n0\n3\n0\n1\n2\n7 70\n5 50\n$EndElementData\n'
    (tmp_path / "a.msh").write_text(GMSH_22 + view)
    assert_array_equal(lq.read_mesh(tmp_path / "a.msh").cell_data["k"], [50, 70])


@pytest.mark.parametrize("binary", [False, True])
def test_gmsh_41_values_may_cover_some_elements(tmp_path, binary):
    path, cells = tmp_path / "a.msh", [("triangle", [[0, 1, 2], [0, 2, 3], [1, 4, 2]])]
    meshio.gmsh.write(path, meshio.Mesh(SQUARE, cells), "4.1", binary)
    rows = np.array([(3, 30), (2, 20)], "intc,f8").tobytes() if binary else b"3 30\n2 20"
    view = b'$ElementData\n1\n"k"\n0\n3\n0\n1\n2\n' + rows + b"\n$EndElementData\n"
    path.write_bytes(path.read_bytes() + view)
    assert_array_equal(lq.read_mesh(path).cell_data["k"], [np.nan, 20, 30])


def test_a_quadrilateral_that_is_not_convex_is_split_inside(tmp_path):
    points = [[0, 0, 0], [2, 1, 0], [0, 2, 0], [1, 1, 0], [3, 0, 0]]
    for quad in ([0, 1, 2, 3], [1, 2, 3, 0]):
        meshio.Mesh(points, [("quad", [quad]), ("triangle", [[0, 4, 1]])]).write(tmp_path / "a.vtu")
        assert cell_sizes(lq.read_mesh(tmp_path / "a.vtu")).sum() == 1 + 1.5


@given(st.permutations(range(13)))
def test_mixed_solids_split_into_tetrahedra_that_fit(tmp_path_factory, order):
    ring = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [2, 0], [2, 1]])
    points = np.vstack([np.c_[ring, np.zeros(6)], np.c_[ring, np.ones(6)], [[0.5, 0.5, 2]]])
    cells = {
        "hexahedron": [[0, 1, 2, 3, 6, 7, 8, 9]],
        "wedge": [[1, 4, 2, 7, 10, 8], [4, 5, 2, 10, 11, 8]],
        "pyramid": [[6, 7, 8, 9, 12]],
        "quad": [[0, 1, 2, 3]],
    }
    path, order = tmp_path_factory.mktemp("solids") / "a.vtu", np.array(order)
    blocks = {kind: order[np.array(nodes)] for kind, nodes in cells.items()}
    tags = {"zone": [[1], [1, 1], [1], [2]]}
    meshio.Mesh(points[np.argsort(order)], blocks, cell_data=tags).write(path)
    mesh = lq.read_mesh(path)
    assert_allclose(cell_sizes(mesh).sum(), 2 + 1 / 3)
    assert len(select_facets(mesh, None)) == 2 * 7 + 4 + 4  # a misfit would add outer facets
    assert len(select_facets(mesh, 2)) == 2


@pytest.mark.parametrize(("kind", "extra"), [("quad8", []), ("quad9", [[0.5, 0.35, 0]])])
def test_curved_cells_keep_their_area(tmp_path, kind, extra):
    corners = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
    points = [*corners, [0.5, -0.3, 0], [1, 0.5, 0], [0.5, 1, 0], [0, 0.5, 0], *extra]
    meshio.Mesh(points, [(kind, [range(len(points))])]).write(tmp_path / "a.vtu")
    assert_allclose(cell_sizes(lq.read_mesh(tmp_path / "a.vtu")), 1 + 2 / 3 * 0.3)  # a parabola


@pytest.mark.parametrize(
    "kind", [skfem.MeshLine1, skfem.MeshTri1, skfem.MeshQuad1, skfem.MeshTet1, skfem.MeshHex1]
)
def test_what_scikit_fem_saves_comes_back(tmp_path, kind):
    mesh = kind().refined(2).with_subdomains({"half": lambda x: x[0] < 0.5})
    mesh = mesh.with_boundaries({"right": lambda x: x[0] == 1})
    path = tmp_path / ("a.vtu" if mesh.dim() == 1 else "a.xdmf")  # XDMF has no 1-D geometry
    mesh.save(path)
    again = lq.read_mesh(path)
    assert type(again) is kind
    assert_array_equal(again.p, mesh.p)
    assert_array_equal(again.t, mesh.t)
    assert_array_equal(again.subdomains["half"], mesh.subdomains["half"])
    assert_array_equal(again.boundaries["right"], mesh.boundaries["right"])


def test_straight_second_order_cells_become_first_order(tmp_path):
    skfem.MeshTet2.from_mesh(skfem.MeshTet().refined()).save(tmp_path / "a.vtu")
    mesh = lq.read_mesh(tmp_path / "a.vtu")
    assert type(mesh) is skfem.MeshTet1
    assert_allclose(cell_sizes(mesh).sum(), 1)


def test_tags_chooses_among_several_arrays(tmp_path):
    data = {"rock": [[1, 2]], "layer": [[5, 5]], "k": [[0.5, 1.0]]}
    path = tmp_path / "a.vtu"
    meshio.Mesh(SQUARE, [("triangle", [[0, 1, 2], [0, 2, 3]])], cell_data=data).write(path)
    assert lq.read_mesh(path).subdomains is None
    assert list(select_cells(lq.read_mesh(path, tags="rock"), 2)) == [1]
    with pytest.raises(ValueError, match="'rock', 'layer'"):
        lq.read_mesh(path, tags="k")


def test_cells_that_meshio_drops_are_noticed(tmp_path):
    path = tmp_path / "a.vtu"
    meshio.Mesh(SQUARE, [("triangle", [[0, 1, 2], [0, 2, 3]])]).write(path)
    text = path.read_text()
    piece = text[text.index("<Piece") : text.index("</UnstructuredGrid>")]
    path.write_text(text.replace(piece, 2 * piece))
    with pytest.raises(ValueError, match="only 2 of its 4 cells"):
        lq.read_mesh(path)


def test_nodes_that_are_not_merged_get_a_warning(tmp_path):
    points = SQUARE[[0, 1, 2, 0, 2, 3]]
    meshio.Mesh(points, [("triangle", [[0, 1, 2], [3, 4, 5]])]).write(tmp_path / "a.vtu")
    with pytest.warns(UserWarning, match="2 nodes .* repeat"):
        lq.read_mesh(tmp_path / "a.vtu")


@pytest.mark.parametrize("name", ["a.msh", "a.vtu", "a.xdmf", "a.inp", "a.stl"])
def test_missing_and_foreign_files_are_refused(tmp_path, name):
    with pytest.raises(ValueError, match="does not exist"):
        lq.read_mesh(tmp_path / name)
    with pytest.raises(ValueError, match=f"Cannot read the mesh .*{name}"):
        lq.read_mesh(written(tmp_path, name, "x,y\n1,2\n"))
