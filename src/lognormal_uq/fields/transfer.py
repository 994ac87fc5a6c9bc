"""The same random field on a refined mesh."""

from __future__ import annotations

import numpy as np
import skfem
from scipy import sparse

from ..core.arrays import IntArray
from ..meshes import cell_nodes, centroids
from ..meshes.geometry import shape_functions
from ..meshes.locate import locate
from .modes import KLModes


def refined_modes(modes: KLModes, fine: skfem.Mesh, parent: IntArray) -> KLModes:
    """Return modes on `fine`, whose cells lie in the cells `parent`; each y keeps its meaning.

    Functions are asked again and nodal values interpolated. Modes from `karhunen_loeve` get a
    slope in each cell from its neighbours. Values given by cell stay constant in that cell.
    """
    x, psi, mean = centroids(fine), modes.psi[:, parent], modes.log_mean[parent]
    if modes._mean_function is not None:
        children = np.argsort(parent, kind="stable").reshape(modes.mesh.nelements, -1)
        mean[children] = modes._mean_function(x[:, children])
    if modes._psi_function is not None:
        return KLModes(fine, modes._psi_function, mean)
    if modes._nodal is not None:
        cells, reference = locate(modes.mesh, x.T)
        phi, nodes = shape_functions(modes.mesh, reference)[0], cell_nodes(modes.mesh)[:, cells]
        values = np.array([(row[nodes] * phi).sum(axis=0) for row in modes._nodal])
        psi, mean = values[: modes.n_modes], values[-1] if len(values) > modes.n_modes else mean
    elif modes.prior is not None:
        slopes = _slopes(modes.mesh, modes.prior.zone_of_cell, x, parent)
        psi += (slopes @ modes.psi.T).T
        mean += slopes @ (modes.log_mean - modes.prior.log_mean)
    return KLModes._of(mesh=fine, psi=psi, log_mean=mean)


def _slopes(mesh: skfem.Mesh, zones: IntArray, x: np.ndarray, parent: IntArray) -> sparse.csr_array:
    """Return the matrix that takes cell values v to grad v . (x - centroid) in the cells `parent`.

    The gradient is the least-squares one over the cells of the same zone that share a vertex.
    """
    n, centres = mesh.nelements, centroids(mesh).T
    touches = mesh.p2t.tocsr()
    cell, other = (touches @ touches.T).nonzero()
    keep = (zones[cell] == zones[other]) & (cell != other)
    cell, other = cell[keep], other[keep]
    step = centres[other] - centres[cell]
    weighted = step / (step**2).sum(axis=1, keepdims=True)
    normal = np.zeros((n, mesh.dim(), mesh.dim()))
    np.add.at(normal, cell, weighted[:, :, None] * step[:, None])
    gains = np.einsum("pij,pj->ip", np.linalg.pinv(normal, 1e-10, hermitian=True)[cell], weighted)
    result = sparse.csr_array((len(parent), n))
    for gain, offset in zip(gains, x - centres[parent].T, strict=True):
        derivative = sparse.csr_array((gain, (cell, other)), shape=(n, n))
        derivative -= sparse.diags_array(derivative.sum(axis=1))
        result += sparse.diags_array(offset) @ derivative.tocsr()[parent]
    return result
