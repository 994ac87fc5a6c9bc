"""Each plot draws the right numbers on the axes that it is given."""

import numpy as np
import pytest
import skfem
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from lognormal_uq import plots
from tests.sites import NAMES, write_site


@pytest.fixture(scope="module")
def surrogate(tmp_path_factory):
    return lq.read_study(write_site(tmp_path_factory.mktemp("site"))).fit()


def drawn(plot, *arguments):
    ax = Figure().add_subplot()
    assert plot(*arguments, ax=ax) is ax
    ax.figure.draw_without_rendering()  # a name read as mathematics would fail here
    return ax


def test_the_mesh_shows_groups_conditions_and_sensors(surrogate):
    ax = drawn(plots.plot_mesh, surrogate)
    labels = [text.get_text().strip() for text in ax.get_legend().get_texts()]
    assert labels == ["1", "2", "west (fixed)", "east (fixed)", "sensors"]
    assert [text.get_text().replace("\\", "") for text in ax.texts] == NAMES[:3]
    assert_allclose(ax.collections[-1].get_offsets(), surrogate.model.observable[0].points)


@pytest.mark.parametrize(
    "kind",
    [skfem.MeshLine, skfem.MeshTri, skfem.MeshTri2, skfem.MeshQuad, skfem.MeshTet, skfem.MeshHex],
)
def test_maps_on_every_kind_of_cell(kind):
    mesh = kind().refined(2).with_boundaries({"_left": lambda x: x[0] == 0})
    modes = lq.KLModes(mesh, lambda x: x[:1] * np.log(10))
    model = lq.ResponseMap(modes, lq.PointValues([[0.5] * mesh.dim()]))
    x = mesh.p[0, mesh.t].mean(axis=0)
    for ax in drawn(plots.plot_field, model, [1]), drawn(plots.plot_nodes, mesh, mesh.p[0]):
        shown = ax.lines[0].get_ydata() if mesh.dim() == 1 else ax.collections[0].get_array()
        assert_allclose([shown.min(), shown.max()], [x.min(), x.max()])
    assert len(drawn(plots.plot_mesh, model).get_legend().get_texts()) == 2
    assert drawn(plots.plot_mesh, mesh).get_legend().get_texts()[0].get_text() == " _left"


def test_the_fit(surrogate):
    spectrum = drawn(plots.plot_spectrum, surrogate).lines[0]
    assert_array_equal(spectrum.get_ydata(), surrogate.model.kl_modes.eigenvalues)
    held_out = drawn(plots.plot_convergence, surrogate).containers[0].lines[0]
    assert_allclose(held_out.get_xydata(), [[surrogate.report.solves, surrogate.report.error]])
    ax = drawn(plots.plot_network, surrogate)
    assert [bar.get_height() for bar in ax.patches] == [
        weights.nnz for weights, _ in surrogate.network.layers()
    ]
    assert f"{surrogate.network.size:,} weights" in ax.get_title()


def test_an_output_by_name(surrogate):
    y = surrogate.report.held_out.y
    points = drawn(plots.plot_held_out, surrogate, NAMES[1]).lines[0].get_xydata()
    assert_allclose(points.T, [surrogate.model(y)[:, 1], surrogate(y)[:, 1]])
    marks = [line.get_xdata()[0] for line in drawn(plots.plot_distribution, surrogate, "out").lines]
    quantiles = surrogate.quantile([0.05, 0.5, 0.95])[:, 3]
    assert_allclose(marks, quantiles, atol=0.06 * surrogate.variance[3] ** 0.5)  # 4 standard errors
    totals = drawn(plots.plot_sobol, surrogate, "out").containers[1].datavalues
    assert_allclose(totals, np.sort(surrogate.sobol().total[3])[::-1])


def test_a_constant_output(surrogate):
    assert drawn(plots.plot_distribution, surrogate, "total").texts[0].get_text() == "constant: 2"
    assert not drawn(plots.plot_sobol, surrogate, "total").containers[1].datavalues.any()


def test_an_unknown_output_is_refused_with_the_known(surrogate):
    with pytest.raises(ValueError, match=r"no output 'in'.*'out', 'total'"):
        drawn(plots.plot_sobol, surrogate, "in")
