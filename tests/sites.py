"""Small sites for the tests of study files, plots and the command."""

import meshio
import numpy as np
import skfem

SENSORS = 'name,x,y\n=1+1,0.5,0.5\n"<b>Süd</b>, $x^$",1.5,0.25\n007,1.25,0.75\n'
NAMES = ["=1+1", "<b>Süd</b>, $x^$", "007", "out", "total"]
MESH = """
[mesh]
file = "site.vtu"
boundaries.west = { x = "min" }
boundaries.east = { x = "max" }
"""
COVARIANCE = 'covariance = { kind = "matern", nu = 2.5, length = 1.0, log_variance = 0.1 }'
FIELD = f"[field]\nn_modes = 4\n{COVARIANCE}\n"
EQUATION = "[equation]\nsource = 1.0\ndirichlet = { west = 3.0, east = 2.0 }\n"
OBSERVABLES = """
[[observables]]
kind = "sensors"
file = "sensors.csv"
[[observables]]
kind = "outflow"
boundary = "east"
name = "out"
[[observables]]
kind = "outflow"
name = "total"
"""
FIT = "[fit]\ntol = 0.02\n"


def write_site(
    folder, mesh=MESH, field=FIELD, equation=EQUATION, observables=OBSERVABLES, fit=FIT, axes=(0, 1)
):
    """Write a study on the rectangle (0, 2) x (0, 1), whose halves have tags 1 and 2."""
    grid = skfem.MeshTri.init_tensor(np.linspace(0, 2, 13), np.linspace(0, 1, 7))
    points = np.zeros((grid.nvertices, 3))
    points[:, axes] = grid.p.T
    right = grid.p[0, grid.t].mean(axis=0) > 1
    data = {"MaterialIDs": [1 + right], "K": [np.where(right, 4.0, 1.0)]}
    meshio.Mesh(points, [("triangle", grid.t.T)], cell_data=data).write(folder / "site.vtu")
    (folder / "sensors.csv").write_text(SENSORS, encoding="utf-8")
    study = folder / "site.toml"
    study.write_text("\n".join([mesh, field, equation, observables, fit]), encoding="utf-8")
    return study
