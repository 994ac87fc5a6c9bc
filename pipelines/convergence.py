"""Measure the rates that Schwab and Zech prove, and set them beside the predictions.

    python pipelines/convergence.py [--quick]

Writes hermite.png, analytic.png, diffusion.png and rates.csv. Every error is measured against the
function itself, by quadrature or on solves that no fit has seen.
"""

import argparse
import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import skfem
from matplotlib.figure import Figure

import lognormal_uq as lq
from lognormal_uq.chaos import TailMixture, analytic_set, hermite, weighted_set
from lognormal_uq.network import compile_layers
from lognormal_uq.network import hermite as hermite_network

# Both are holomorphic where every |Im y_j| < 1, so beta_j may be up to 1 / sqrt(2).
ANALYTIC = {
    1: ("1 / (1 + x^2)", lambda y: 1 / (1 + (y**2).sum(axis=1))),
    2: ("1 / (2 + x^2 + y^2)", lambda y: 1 / (2 + (y**2).sum(axis=1))),
}
BETA = 0.5**0.5
FIT_TOL = {2: 4e-5, 3: 6e-7, 4: 2e-8}
NO_GROWTH = 1.1  # a ratio of 1, with room for the sampling error


class Rate(NamedTuple):
    """A claim that `measured` is at least ("≥") or at most ("≤") `predicted`."""

    result: str
    quantity: str
    measured: float
    relation: str
    predicted: float

    @property
    def holds(self):
        sign = 1 if self.relation == "≥" else -1
        return bool(sign * self.measured >= sign * self.predicted)


def slope(x, y):
    return np.polyfit(x, y, 1)[0]


def trapezoid(step):
    """The trapezoidal rule for one Gaussian, which converges geometrically for these functions."""
    x = np.arange(-16, 16, step) + step / np.pi
    return x, step * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


def error(values, truth, weights):
    """The L2 error relative to the spread."""
    squares = weights @ (values.ravel() - truth) ** 2
    return np.sqrt(squares / (weights @ (truth - weights @ truth) ** 2))


def hermite_rates(figure, quick):
    """The size of the network for H_n, against n and eps."""
    degrees = np.array([2, 4, 8] if quick else [2, 3, 4, 6, 8, 12, 16])
    accuracies = np.array([1e-1, 1e-3, 1e-5] if quick else [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
    x, weights = trapezoid(1e-2 if quick else 1e-3)
    networks = [[hermite_network(int(n), eps) for eps in accuracies] for n in degrees]
    sizes = np.array([[network.size for network in row] for row in networks])
    errors = [
        [np.sqrt(weights @ (network(x[:, None])[:, 0] - hermite(n, x)) ** 2) for network in row]
        for n, row in zip(degrees.tolist(), networks, strict=True)
    ]
    n, digits = degrees[:, None], -np.log(accuracies)
    bounds = 1 + n**2 * (np.log(n) + np.log(digits)) + n * (np.log(n) + digits)

    by_degree, by_accuracy = figure.subplots(1, 2)
    by_degree.loglog(degrees, sizes, "o-", label=[f"ε = {eps:.0e}" for eps in accuracies])
    by_degree.loglog(degrees, (sizes / bounds).max() * bounds[:, -1], "k--", label="Cor. 3.5")
    by_degree.set(xlabel="degree n", ylabel="nonzero weights")
    by_accuracy.loglog(1 / accuracies, sizes.T, "o-", label=[f"n = {n}" for n in degrees])
    by_accuracy.set(xlabel="1 / ε")

    yield Rate("Cor. 3.5 (i)", "largest error / eps", (errors / accuracies).max(), "≤", 2)
    measured = slope(np.log(degrees), np.log(sizes[:, -1]))
    yield Rate("Cor. 3.5 (iii)", f"size ~ n^s at eps = {accuracies[-1]:g}", measured, "≤", 2)
    measured = slope(np.log(digits), np.log(sizes)[0])
    yield Rate("Cor. 3.5 (iii)", f"size ~ log(1 / eps)^s at n = {degrees[0]}", measured, "≤", 1)


def analytic_rates(figure, quick):
    """The errors of the expansions on the sets of eq. 4.10, and of their networks."""
    by_terms, by_size = figure.subplots(1, 2)
    for d, (name, function) in ANALYTIC.items():
        x, w = trapezoid({1: 0.005, 2: 0.2 if quick else 0.1}[d])
        y = np.stack(np.meshgrid(*[x] * d, indexing="ij"), axis=-1).reshape(-1, d)
        truth, weights = function(y), np.prod(np.meshgrid(*[w] * d), axis=0).ravel()
        degrees = [2, 4, 8] if quick else [2, 4, 8, 16, 24, 36, 48, 64][: {1: 8, 2: 6}[d]]
        projection = w * np.array([hermite(k, x) for k in range(degrees[-1] + 1)])
        coefficients = projection @ truth.reshape([len(x)] * d)
        coefficients = coefficients @ projection.T if d == 2 else coefficients
        rows = []
        for degree in degrees:
            indices = analytic_set([BETA] * d, np.exp(-BETA * np.sqrt(degree + 0.5))).toarray()
            chaos = lq.HermiteChaos(indices, coefficients[tuple(indices.T)])
            truncation = error(chaos(y), truth, weights)
            network = compile_layers(chaos, truncation / 2)
            rows.append((len(indices), truncation, network.size, error(network(y), truth, weights)))
        terms, truncations, sizes, errors = np.transpose(rows)

        predicted = BETA / np.sqrt(2)
        for axes, result, counts, values, root in (
            (by_terms, "Thm. 4.5", terms, truncations, 2 * d),
            (by_size, "Thm. 4.7", sizes, errors, 2 * d + 7),
        ):
            t = counts ** (1 / root)
            (line,) = axes.semilogy(t, values, "o-", label=name)
            axes.semilogy(t, values[0] * np.exp(predicted * (t[0] - t)), "--", c=line.get_color())
            quantity = f"{name}: error ~ exp(-s N^(1/{root}))"
            yield Rate(result, quantity, -slope(t, np.log(values)), "≥", predicted)
    by_terms.set(xlabel="terms^(1 / 2d)", ylabel="error (dashed: the predicted slope)")
    by_size.set(xlabel="nonzero weights^(1 / (2d + 7))")


def diffusion_curves(alpha, n_modes, quick):
    """Return (N, error) for -(a u')' = 1, log a = sum_j y_j j^-alpha sin(j pi x) / 2.

    The output is u(0.3). Every curve takes its coefficients from one fit, far more accurate.
    """
    j = np.arange(1.0, n_modes + 1)[:, None]
    mesh = skfem.MeshLine(np.linspace(0, 1, 129 if quick else 2049))
    modes = lq.KLModes(mesh, lambda x: j**-alpha * np.sin(np.pi * j * x[0]) / 2)
    options = {"tol": 2e-4 if quick else FIT_TOL[alpha], "max_solves": 4000, "progress": False}
    fit = lq.fit_surrogate(
        modes, lq.PointValues([[0.3]]), transform="none", activation=None, **options
    )
    chaos, to_values = fit.latent_chaos, fit.output_map

    widths = 1 + np.array([[0.0], [1.0], [2.0]]) / j.T**1.5
    mixture = TailMixture(np.full(3, 1 / 3), 0 * widths, widths)
    gaussians = np.random.default_rng(0).standard_normal((n_modes, 2000 if quick else 8000))
    y = mixture.place(gaussians.T)
    weights, truth = mixture.weights(y) / len(y), fit.model(y)[:, 0]

    def truncated(kept):
        part = lq.HermiteChaos(chaos.indices[kept], chaos.coefficients[kept])
        return error(to_values(part(y)), truth, weights)

    def names(indices):
        return [row.tobytes() for row in indices.toarray().astype(np.int8)]

    counts = 2 ** np.arange(2, 7 if quick else 9)
    ranked, fitted = np.argsort(-abs(chaos.coefficients[:, 0])), names(chaos.indices)
    curves = {"paper's sets": [], "largest terms": [], "network": []}
    for n in counts:
        chosen = set(names(weighted_set(modes.b, n_terms=int(n), p=1 / alpha + 0.01)))
        curves["paper's sets"].append((n, truncated(np.flatnonzero([t in chosen for t in fitted]))))
        curves["largest terms"].append((n, truncated(ranked[:n])))
        network = compile_layers(chaos, curves["largest terms"][-1][1], output_map=to_values)
        curves["network"].append((network.size, error(network(y), truth, weights)))
    return {name: np.transpose(points) for name, points in curves.items()}


def diffusion_rates(figure, quick):
    """The errors for b_j = j^-alpha / 2, against terms and weights, as the modes grow in number."""
    results = {"paper's sets": "Cor. 5.4", "largest terms": "Cor. 5.4", "network": "Prop. 6.2"}
    panels = dict(zip(results, figure.subplots(1, 3, sharey=True), strict=True))
    counts = (8, 32) if quick else (32, 128, 1024)
    for alpha in (2,) if quick else (2, 3, 4):
        runs = [diffusion_curves(alpha, n_modes, quick) for n_modes in counts]
        ends = runs[0], runs[-1]
        for name, axes in panels.items():
            for n_modes, run, style in zip(counts, runs, ("o-", "s-", "x-"), strict=False):
                n, errors = run[name]
                label = rf"$\alpha$ = {alpha}, {n_modes:,} modes"
                axes.loglog(n, errors, style, c=f"C{alpha - 2}", mfc="none", label=label)
                quantity = f"alpha = {alpha}, {n_modes} modes, {name}: error ~ N^-s"
                measured = -slope(*np.log(run[name][:, -4:]))  # the claims are about large N
                yield Rate(results[name], quantity, measured, "≥", alpha - 1)
            # The theorems bound C in error <= C N^(1 - alpha) for any number of modes.
            few, many = ((run[name][0] ** (alpha - 1) * run[name][1]).max() for run in ends)
            quantity = f"alpha = {alpha}, {name}: C at {counts[-1]} modes / C at {counts[0]}"
            yield Rate(results[name], quantity, many / few, "≤", NO_GROWTH)
            axes.loglog(n, errors[-1] * (n / n[-1]) ** (1 - alpha), "--", c=f"C{alpha - 2}")
            axes.set(title=name, xlabel="nonzero weights" if name == "network" else "terms")
    panels["paper's sets"].set(ylabel="error (dashed: the predicted slope)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="small sizes, for a first look")
    parser.add_argument("--output", type=Path, default=Path("results/convergence"))
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)

    rates = []
    print("| result | quantity | measured | predicted | holds |\n|---|---|--:|--:|---|")
    parts = {"hermite": hermite_rates, "analytic": analytic_rates, "diffusion": diffusion_rates}
    for name, measure in parts.items():
        figure = Figure((12, 4.5), layout="constrained")
        for rate in measure(figure, arguments.quick):
            rates.append(rate)
            numbers = f"{rate.measured:.2f} | {rate.relation} {rate.predicted:.2f}"
            verdict = "yes" if rate.holds else "**no**"
            print(f"| {rate.result} | {rate.quantity} | {numbers} | {verdict} |", flush=True)
        for axes in figure.axes:
            axes.legend(fontsize="small")
        figure.savefig(arguments.output / f"{name}.png", dpi=130)
    with (arguments.output / "rates.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([(*Rate._fields, "holds"), *((*r, r.holds) for r in rates)])


if __name__ == "__main__":
    main()
