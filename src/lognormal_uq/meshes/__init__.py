"""Meshes: reading, checking, naming their parts and finding points in them."""

from .geometry import cell_nodes, cell_sizes, centroids
from .locate import locate
from .parts import Part, cell_values, evaluate, select_cells, select_facets
from .prepare import prepare_mesh
from .state import mesh_from_state, mesh_state

__all__ = [
    "Part",
    "cell_nodes",
    "cell_sizes",
    "cell_values",
    "centroids",
    "evaluate",
    "locate",
    "mesh_from_state",
    "mesh_state",
    "prepare_mesh",
    "select_cells",
    "select_facets",
]
