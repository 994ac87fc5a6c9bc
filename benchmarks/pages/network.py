"""Networks

One core. Errors are relative to the spread. Those of a network against its chaos or the PDE come
from importance samples that reach into the tails and that neither the fit nor the compiler has
seen. A coefficient is one term for one fitted output. "Plain" is the network of Thm. 3.7 for the
same terms and accuracy, without the output's exp.
"""

import itertools
import resource
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from scipy import sparse

import lognormal_uq as lq
from lognormal_uq.chaos import TailMixture, weighted_set
from lognormal_uq.network import compile_layers, hermite_basis

from ..harness import Row, best_time, study
from ..problems import PROBLEMS

TRAINING_SECONDS = 40
FITS = {
    "line": (1e-2, 1e-3, 1e-4),
    "smooth": (1e-2, 1e-3, 1e-4),
    "sensors": (1e-2, 2e-3),
    "cube": (1e-2, 2e-3),
    "flowcell": (1e-2,),
}
SIZES = {"smooth": {4e-4: 1200, 1e-4: 2800, 2.5e-5: 8000}, "flowcell": {3e-2: 2200}}


def fit(name, **options):
    modes, observable, pde = study(PROBLEMS[name])
    return lq.fit_surrogate(modes, observable, pde=pde, progress=False, **options)


def draw(widths, shifts, n):
    """Samples from an even mixture of Gaussians, and their weights."""
    mixture = TailMixture(np.full(len(widths), 1 / len(widths)), shifts + 0 * widths, widths)
    y = mixture.place(np.random.default_rng(1).standard_normal((n, widths.shape[1])))
    return y, mixture.weights(y) / n


def error(values, truth, weights, variance=None):
    variance = weights @ (truth - weights @ truth) ** 2 if variance is None else variance
    return np.sqrt(weights @ (values - truth) ** 2 / variance).max()


def decaying(dim, n_terms):
    """Random coefficients that fall with the mode and the degree, as a response surface's do."""
    b = np.arange(1.0, dim + 1) ** -1.5
    indices = weighted_set(b, n_terms=n_terms, p=0.5, r=2.0)
    sizes = np.exp(indices @ np.log(0.3 * b))
    return lq.HermiteChaos(indices, sizes * np.random.default_rng(0).standard_normal(n_terms))


def scattered(dim, n_terms):
    """The hardest kind: unrelated terms of degree 2 to 4, none of which can be dropped."""
    rng = np.random.default_rng(0)
    rows = np.arange(2 * n_terms).repeat(rng.integers(2, 5, 2 * n_terms))
    table = sparse.csr_array((np.ones(len(rows)), (rows, rng.integers(0, dim, len(rows)))))
    distinct = np.sort(np.unique(table @ rng.random(dim), return_index=True)[1])[:n_terms]
    return lq.HermiteChaos(table[distinct], rng.standard_normal(n_terms))


def compile_times():
    compile_layers(decaying(4, 20), 1e-3)
    seconds = {}
    for n_terms, kind in itertools.product((10_000, 100_000), (decaying, scattered)):
        chaos, start = kind(1000, n_terms), time.perf_counter()
        size = compile_layers(chaos, 1e-6).size
        seconds[kind, n_terms] = taken = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        what = f"{n_terms:,} {kind.__name__} terms, 1,000 inputs, tol 1e-6: {size:,} weights"
        ours = f"{taken:.1f} s; the process's peak so far is {peak:.1f} GB"
        if n_terms == 10_000:
            yield Row(what, ours, "", "5 s, 1 GB", taken <= 5 and peak <= 1)
        else:
            growth = taken / seconds[kind, 10_000]
            yield Row(what, f"{ours}; {growth:.0f} times as long", "", "about 10", growth <= 15)


def emulation_errors():
    rng, line = np.random.default_rng(0), np.arange(31)[:, None]
    plane = np.array([i for i in itertools.product(range(31), repeat=2) if sum(i) <= 30])
    small = decaying(8, 200)
    cases = {
        "degree 30, 1 input": lq.HermiteChaos(line, rng.standard_normal(31)),
        "degree 30, 2 inputs": lq.HermiteChaos(
            plane, rng.standard_normal(len(plane)) * 0.7 ** plane.sum(axis=1)
        ),
        "2,000 terms, 1,000 inputs": decaying(1000, 2000),
        "outputs of sizes 1e-12, 1 and 1e12": lq.HermiteChaos(
            small.indices, small.coefficients * [1e-12, 1, 1e12]
        ),
    }
    for what, chaos in cases.items():
        reach = np.sqrt(1 + chaos.indices.max(axis=0).toarray() * (np.arange(chaos.dim) < 4))
        y, weights = draw(reach ** np.linspace(0, 1, 4)[:, None], 0.0, 20_000)
        exact, tolerances = chaos(y), (1e-2, 1e-4, 1e-6, 1e-8)
        shares = [
            error(compile_layers(chaos, tol)(y), exact, weights, chaos.variance) / tol
            for tol in tolerances
        ]
        ours = ", ".join(f"{share:.2f}" for share in shares)
        yield Row(f"{what}: error / tol at 1e-2, 1e-4, 1e-6, 1e-8", ours, "", "1", max(shares) <= 1)


def default_networks():
    for name, tol in ((name, tol) for name, tolerances in FITS.items() for tol in tolerances):
        surrogate = fit(name, tol=tol)
        chaos, report, n = surrogate.latent_chaos, surrogate.report, surrogate.n_outputs
        coefficients = chaos.n_terms * min(chaos.n_outputs, n)
        limit, aim = (a * coefficients + b * n for a, b in ((25, 1000), (15, 500)))
        used = chaos.indices[np.flatnonzero(chaos.coefficients.any(axis=1))]
        try:
            plain = f"plain: {hermite_basis(used, report.error / 3).size:,}"
        except lq.AccuracyError:
            plain = "plain: beyond float64"
        what = f"`{name}`, tol {tol:g}: error {report.error:.1e}, {coefficients:,} coefficients"
        what += f" ({np.count_nonzero(chaos.coefficients):,} nonzero)"
        ratio = report.network_error / report.error
        yield Row(
            what,
            f"{report.network_size:,} weights, {ratio:.2f} times the chaos's error",
            plain,
            f"{limit:,} (aim {aim:,}), 1.1 times",
            report.network_size <= limit and ratio <= 1.1 and report.network_error <= tol,
        )


def trained_network(model):
    """A dense network for log G, trained by L-BFGS on values and Jacobians of 1,024 solves."""
    y = np.random.default_rng(2).standard_normal((1024, model.n_modes))
    value, slope = model.value_and_jacobian(np.zeros(model.n_modes))
    y[::2] += 2 * slope / value  # half of them where the error counts most
    values, jacobians = model.value_and_jacobian(y)
    logs, slopes = torch.tensor(np.log(values)), torch.tensor(jacobians[:, 0] / values)
    # Inputs scaled by their influence make the training far better conditioned.
    scale = slopes.square().mean(dim=0) ** 0.25
    x, centre = torch.tensor(y) * scale, logs.mean()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        inner, outer = (
            torch.nn.Linear(model.n_modes, 128).double(),
            torch.nn.Linear(128, 1).double(),
        )
    parameters = [*inner.parameters(), *outer.parameters()]
    options = {"tolerance_grad": 0, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
    optimiser = torch.optim.LBFGS(parameters, **options)

    def loss():
        optimiser.zero_grad()
        hidden = inner(x).tanh()
        gradients = ((1 - hidden**2) * outer.weight) @ inner.weight * scale
        total = (centre + outer(hidden) - logs).square().sum() + (gradients - slopes).square().sum()
        (total := total.log()).backward()
        return total

    end = time.perf_counter() + TRAINING_SECONDS
    while time.perf_counter() < end:
        optimiser.step(loss)

    @torch.no_grad()
    def network(y):
        return (centre + outer(inner(torch.tensor(y) * scale).tanh())).exp().numpy()

    return network, sum(p.numel() for p in parameters)


def small_networks(surrogates):
    for name, surrogate in surrogates.items():
        b = surrogate.model.kl_modes.b
        widths = 1 + np.array([[0], [0], [1], [2]]) * b / np.linalg.norm(b)
        shifts = np.array([[0], [2], [2], [2]]) * surrogate.linear_slopes()
        y, weights = draw(widths, shifts, 16_000)
        truth, peer = surrogate.model(y), ""
        if name == "smooth":
            network, size = trained_network(surrogate.model)
            peer = f"dense, trained for {TRAINING_SECONDS} s: {size:,} weights, "
            peer += f"error {error(network(y), truth, weights):.1e}"
        for tol, limit in SIZES[name].items():
            network = surrogate.compile(tol)
            found = error(network(y), truth, weights)
            ours = f"{network.size:,} weights, depth {network.depth}, error {found:.1e}"
            met = network.size <= limit and found <= tol
            yield Row(f"`{name}`, `compile({tol:g})`", ours, peer, f"{limit:,}", met)


def module_rows(surrogate, tol):
    network, y = surrogate.compile(tol), torch.randn(50_000, surrogate.n_modes, dtype=torch.float64)
    what = f"`smooth` at {tol:g}, {network.size:,} weights"
    rate = network.size * len(y) / best_time(lambda: network(y))
    yield Row(f"{what}: weights a second", f"{rate:.1e}", "", "1e9", rate >= 1e9)
    x = y[:4000].clone().requires_grad_()
    network(x).sum().backward()
    exact = surrogate.jacobian(y[:4000].numpy())[:, 0]
    slopes = np.linalg.norm(x.grad.numpy() - exact) / np.linalg.norm(exact)
    yield Row(
        f"{what}: relative error of the gradient",
        f"{slopes:.1e}",
        "",
        "sqrt(tol)",
        slopes**2 <= tol,
    )
    yield Row(f"{what}: error that float32 adds", f"{network.float32_error():.1e}")
    with tempfile.TemporaryDirectory() as folder:
        network.export_onnx(path := Path(folder) / "network.onnx")
        values = onnxruntime.InferenceSession(path).run(None, {"y": y[:1000].numpy()})[0]
        change = abs(values - network(y[:1000].numpy())).max() / values.std()
        ours = f"{path.stat().st_size / 1e3:.0f} kB; values differ by {change:.0e} of their spread"
    yield Row(f"{what}: ONNX", ours, "", "the same values", change < 1e-9)


def batch_memory(network):
    extra = []
    for n in (10_000, 1_000_000):
        y = torch.zeros(n, network.n_inputs, dtype=torch.float64)
        tracemalloc.start()
        network(y)
        extra.append(tracemalloc.get_traced_memory()[1] / 1e6 - 8e-6 * n * network.n_outputs)
        tracemalloc.stop()
    what = "memory beyond input and output, 10,000 and 1,000,000 samples"
    ours = f"{extra[0]:.2f} and {extra[1]:.2f} MB"
    return Row(what, ours, "", "no growth", extra[1] < extra[0] + 1)


def measure():
    yield "## Compile time"
    yield from compile_times()
    yield "## Emulation error"
    yield from emulation_errors()
    yield "## The network of a default fit"
    yield from default_networks()
    yield "## Small networks from 1,024 solves, with errors against the PDE"
    surrogates = {name: fit(name, tol=0, max_solves=1024, activation=None) for name in SIZES}
    yield from small_networks(surrogates)
    yield "## The torch module"
    for tol in (4e-4, 2.5e-5):
        yield from module_rows(surrogates["smooth"], tol)
    yield batch_memory(surrogates["smooth"].compile(4e-4))
