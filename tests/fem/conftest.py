"""A small problem that uses every kind of data."""

import numpy as np
import pytest
import skfem

import lognormal_uq as lq


def _aquifer(observable, degree=1, n_modes=7, scale=1.0, level=0.0):
    """Conductivities are multiplied by `scale`, and `level` is added to the heads."""
    mesh = skfem.MeshTri.init_tensor(np.linspace(0, 1, 9) ** 1.3, np.linspace(0, 1, 9))
    sides = {
        "west": lambda x: x[0] == 0,
        "east": lambda x: x[0] == 1,
        "south": lambda x: x[1] == 0,
        "north": lambda x: x[1] == 1,
        "river": lambda x: (x[1] == 0.5) & (x[0] > 0.3),
    }
    mesh = mesh.with_boundaries(sides, boundaries_only=False)
    mesh = mesh.with_subdomains({"field": lambda x: x[1] < 0.25})
    waves = np.random.default_rng(0).uniform(-5, 5, (n_modes, 2))
    modes = lq.KLModes(mesh, lambda x: np.cos(waves @ x) / np.sqrt(n_modes), np.log(scale))
    pde = lq.Diffusion(
        source={"field": 2 * scale},
        dirichlet={"west": lq.Plane(level + 1, [0, 0.5]), "south": level + 0.25},
        inflow={"north": 0.75 * scale},
        robin={"river": (3 * scale, level + 0.5)},
        wells=([[0.31, 0.77], [0.6, 0.1]], [-1.5 * scale, 0.5 * scale]),
        degree=degree,
        anisotropy=[[2.0, 0.4], [0.4, 1.0]],
    )
    return lq.ResponseMap(modes, observable, pde)


@pytest.fixture(scope="session")
def aquifer():
    """Builds the problem. Its sources and wells add up to -0.5 times `scale`."""
    return _aquifer
