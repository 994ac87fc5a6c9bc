"""Karhunen-Loeve expansions

The meshes are Delaunay triangulations of the unit square or cube, through jittered grid points. The
covariances have variance 1 and length 0.2. Times are for one core, with the kernel compiled. Memory
is the peak of a new process that makes the mesh and the modes.

The error is the largest relative one among the eigenvalues. They are compared with those of a
regular grid of 192 x 192 cells, found by ARPACK with products by FFT, which shares no code with
either library. On the small meshes that difference is mostly the mesh's own.

OpenTURNS runs `KarhunenLoeveP1Algorithm` on the same mesh, for the same number of modes, with its
Spectra eigensolver. Its matrix is dense, since its wheel has no H-matrices. Its unknowns are the
vertices, half as many as our cells.
"""

import itertools
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import skfem
from scipy import fft
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.spatial import Delaunay

import lognormal_uq as lq

from ..harness import Row, best_time

LENGTH = 0.2
KINDS = {"Matern 3/2": 1.5, "exponential": 0.5}


def unstructured(cells, dim=2):
    side = round((cells / (2, 6.5)[dim - 2]) ** (1 / dim))
    x = np.array(list(itertools.product(range(side + 1), repeat=dim)), dtype=float)
    inner = ((x > 0) & (x < side)).all(axis=1)
    x[inner] += np.random.default_rng(0).uniform(-0.45, 0.45, x[inner].shape)
    x /= side
    t = Delaunay(x).simplices
    t = t[np.abs(np.linalg.det(x[t[:, 1:]] - x[t[:, :1]])) > 1e-14]  # flat cells on a cube's faces
    return (skfem.MeshTri, skfem.MeshTet)[dim - 2](x.T.copy(), t.T.copy())


def grid_eigenvalues(nu, n_modes, side=192):
    lags = fft.fftfreq(2 * side) * 2
    s = np.sqrt(2 * nu) * np.hypot(lags, lags[:, None]) / LENGTH
    symbol = fft.rfft2((1 + s * (nu > 1)) * np.exp(-s)) / side**2

    def product(v):
        return fft.irfft2(symbol * fft.rfft2(v.reshape(side, side), s.shape))[:side, :side].ravel()

    operator = LinearOperator((side**2, side**2), product, dtype=float)
    start = np.random.default_rng(0).standard_normal(side**2)
    return np.sort(eigsh(operator, n_modes, v0=start, return_eigenvectors=False))[::-1]


def error(values, truth):
    return np.abs(values / truth[: len(values)] - 1).max()


def expand(cells, dim, covariance, n_modes):
    mesh = unstructured(cells, dim)
    lq.karhunen_loeve(unstructured(600), lq.Exponential(1, 1), 1)
    start = time.perf_counter()
    modes = lq.karhunen_loeve(mesh, covariance, n_modes)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return mesh.nelements, seconds, peak * 1024 / 1e9, modes.eigenvalues


def large(what, covariance, cells=100_000, dim=2, n_modes=200, truth=None):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        n, seconds, peak, values = pool.submit(expand, cells, dim, covariance, n_modes).result()
    what, ours = f"{n_modes:,} modes, {n:,} cells, {what}", f"{seconds:.1f} s, {peak:.1f} GB"
    if truth is None:
        return Row(what, ours)
    gap = error(values, truth)
    met = seconds <= 60 and peak <= 4 and gap <= 0.01
    return Row(what, f"{ours}, error {100 * gap:.2f} %", "", "60 s, 4 GB, 1 %", met)


def openturns(mesh, nu, n_modes):
    import openturns as ot

    ot.TBB.SetThreadsNumber(1)
    ot.ResourceMap.SetAsString("KarhunenLoeveP1Algorithm-EigenvaluesSolver", "SPECTRA")
    scale = [LENGTH] * 2
    model = ot.ExponentialModel(scale, [1.0]) if nu == 0.5 else ot.MaternModel(scale, [1.0], nu)
    algorithm = ot.KarhunenLoeveP1Algorithm(ot.Mesh(mesh.p.T, mesh.t.T.tolist()), model, 0.0)
    algorithm.setNbModes(n_modes)
    start = time.perf_counter()
    algorithm.run()
    return time.perf_counter() - start, np.array(algorithm.getResult().getEigenvalues())


def beside_openturns(name, cells, n_modes, truth):
    mesh, covariance = unstructured(cells), lq.Matern(KINDS[name], LENGTH, 1.0)
    gap = error(lq.karhunen_loeve(mesh, covariance, n_modes).eigenvalues, truth)
    ours = best_time(lambda: lq.karhunen_loeve(mesh, covariance, n_modes), least=1)
    peer, values = openturns(mesh, KINDS[name], n_modes)
    return Row(
        f"{n_modes} modes, {mesh.nelements:,} cells, {name}",
        f"{ours:.3g} s, error {100 * gap:.2f} %",
        f"{peer:.3g} s ({peer / ours:.1f} times), error {100 * error(values, truth):.2f} %",
    )


def measure():
    truths = {name: grid_eigenvalues(nu, 200) for name, nu in KINDS.items()}
    yield "## Large meshes"
    for name, nu in KINDS.items():
        yield large(name, lq.Matern(nu, LENGTH, 1.0), truth=truths[name])
    yield large("exponential, length 0.02", lq.Exponential(0.02, 1.0))
    yield large("exponential, 3-D", lq.Exponential(LENGTH, 1.0), dim=3)
    yield large("Matern 3/2", lq.Matern(1.5, LENGTH, 1.0), cells=1_000_000, n_modes=100)
    yield "## Beside OpenTURNS"
    for name, cells, n_modes in [
        ("Matern 3/2", 500, 20),
        ("Matern 3/2", 2000, 50),
        ("exponential", 2000, 50),
        ("Matern 3/2", 8000, 100),
        ("exponential", 8000, 100),
    ]:
        yield beside_openturns(name, cells, n_modes, truths[name])
