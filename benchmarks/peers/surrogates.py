"""Other ways to a surrogate. Each fits log G, and returns the fit and its seconds without solves.

They may all use `influence`, a ranking of the modes whose solves they are not charged for.
"""

import time
from functools import cache

import numpy as np


def influence(model):
    """Each mode's part in the nonlinearity of log G, with a little of its linear part."""
    y = np.random.default_rng(7).standard_normal((64, model.n_modes))
    values, jacobians = model.value_and_jacobian(y)
    slopes = jacobians / values[:, :, None]
    return np.sqrt(slopes.var(axis=0).mean(axis=0) + 1e-3 * (slopes**2).mean(axis=(0, 1)))


@cache
def leja_nodes(n):
    """The first n Leja nodes for the square root of the Gaussian weight."""
    grid, nodes = np.linspace(-16, 16, 64_001), [0.0]
    merit = -(grid**2) / 4
    while len(nodes) < n:
        merit = merit + np.log(np.abs(grid - nodes[-1]) + 1e-300)
        nodes.append(grid[merit.argmax()])
    return np.array(nodes)


def smolyax_fit(model, weights, n, price):
    """Sparse interpolation on nested nodes; a degree in mode j costs price + log(w_max / w_j)."""
    from smolyax import indices, nodes
    from smolyax.interpolation import SmolyakBarycentricInterpolator

    class Leja(nodes.Generator1D):
        scale = scale_back = get_random = get_quadrature_weights = None

        def __call__(self, degree):
            return leja_nodes(64)[: degree + 1]

    order = np.argsort(-weights)
    back, k = np.argsort(order), price + np.log(weights.max() / weights[order])
    generator, solving = nodes.Generator([Leja(is_nested=True)] * len(k)), []

    def logarithm(x):
        began = time.perf_counter()
        value = np.log(model(x[back]))
        solving.append(time.perf_counter() - began)
        return value

    def build():
        t = indices.find_approximate_threshold(k, n, nested=True)
        return SmolyakBarycentricInterpolator(
            d_out=model.n_outputs, node_gen=generator, k=k, t=t, f=logarithm, memory_limit=0.05
        )

    build()  # compiles
    solving.clear()
    start = time.perf_counter()
    interpolant = build()
    seconds = time.perf_counter() - start - sum(solving)
    return lambda y: np.exp(np.asarray(interpolant(y[:, order]))), seconds


def openturns_fit(model, weights, n, price, candidates=2.0):
    """Least-angle regression with corrected leave-one-out, among `candidates` times n terms."""
    import openturns as ot

    ot.TBB.SetThreadsNumber(1)
    ot.Log.Show(ot.Log.NONE)
    dim = model.n_modes
    y = np.random.default_rng(0).standard_normal((n, dim))
    logarithms, start = np.log(model(y)), time.perf_counter()
    k = price + np.log(weights.max() / weights)
    ranking = ot.HyperbolicAnisotropicEnumerateFunction(k, 1.0)
    basis = ot.OrthogonalProductPolynomialFactory([ot.HermiteFactory()] * dim, ranking)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    algorithm = ot.FunctionalChaosAlgorithm(
        ot.Sample(y),
        ot.Sample(logarithms),
        ot.Normal(dim),
        ot.FixedStrategy(basis, int(candidates * n)),
        ot.LeastSquaresStrategy(selection),
    )
    algorithm.run()
    chaos = algorithm.getResult().getMetaModel()
    return lambda y: np.exp(np.asarray(chaos(y))), time.perf_counter() - start


def network_fit(model, weights, n, steps, width=64):
    """A linear map plus two SiLU layers, trained by Adam on values and Jacobians."""
    import torch

    torch.manual_seed(0)
    y = np.random.default_rng(0).standard_normal((n, model.n_modes))
    values, jacobians = model.value_and_jacobian(y)
    start = time.perf_counter()
    slopes = jacobians / values[:, :, None]
    linear = slopes.mean(axis=0)
    rest = np.log(values) - y @ linear.T
    mean, spread, scale = rest.mean(axis=0), rest.std(), np.sqrt(weights / weights.max())
    data = y, (rest - mean) / spread, (slopes - linear) / spread
    inputs, targets, gradients, factor = (torch.tensor(a).float() for a in (*data, scale))
    sizes = model.n_modes, width, width, model.n_outputs
    first, second, third = map(torch.nn.Linear, sizes, sizes[1:])
    net = torch.nn.Sequential(first, torch.nn.SiLU(), second, torch.nn.SiLU(), third)
    optimiser = torch.optim.Adam(net.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, steps, pct_start=0.1)
    for _ in range(steps):
        rows = torch.randint(n, (64,))
        x = inputs[rows].requires_grad_()
        out = net(x * factor)
        # One random combination of the outputs a sample gives an unbiased Jacobian loss.
        w = torch.randn_like(out).sign() / model.n_outputs**0.5
        (product,) = torch.autograd.grad(out, x, w, create_graph=True)
        miss = product - (w[:, None] @ gradients[rows])[:, 0]
        loss = ((out - targets[rows]) ** 2).mean() + (miss**2).sum(dim=1).mean()
        optimiser.zero_grad()
        loss.sqrt().backward()
        optimiser.step()
        schedule.step()

    def fit(y):
        with torch.no_grad():
            out = net(torch.tensor(y * scale).float()).numpy()
        return np.exp(mean + spread * out + y @ linear.T)

    return fit, time.perf_counter() - start
