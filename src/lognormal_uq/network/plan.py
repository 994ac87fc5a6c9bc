"""One candidate ReLU network: what it is, for given prices, and the error that it should have."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..chaos import HermiteChaos, OutputMap
from ..core.arrays import Array
from .accuracy import Accuracy, choose_accuracy
from .circuit import Circuit, build_circuit
from .errors import ROUND_OFF
from .exponential import Exponents, Splines, add_exponentials
from .factoring import factor
from .graph import Affine, Graph, selection
from .layers import Layers
from .layout import lay_out
from .outputs import ceilings, has_ceiling, mixing_matrix, tilts
from .polynomials import Polynomials
from .probe import Probe
from .tails import RADII, Tails

_LEAST_TILT, _MOST_TILTED = 0.1, 6


@dataclass(frozen=True, eq=False)
class Task:
    """What all candidates share. Output i is a function of t_i = offsets[i] + mixing[i] @ z.

    z is the latent chaos scaled to mean 0 and variance 1, under the Gaussian that `tilts` centres.
    """

    polynomials: Polynomials
    mixing: sparse.coo_array
    offsets: Array
    probe: Probe
    tails: Tails
    exponents: Exponents

    @classmethod
    def prepare(cls, chaos: HermiteChaos, output_map: OutputMap, tol: float) -> Task:
        """Recentre the chaos, sample it, and find how far its tails matter at `tol`."""
        shifts = tilts(chaos, output_map)
        needed = np.count_nonzero(chaos.coefficients**2 > tol**2 / 1e4 * chaos.variance)
        probe = Probe.draw(chaos, output_map, shifts, tol, 16 * needed)
        nonlinear = chaos.indices[np.flatnonzero(chaos.indices.sum(axis=1) > 1)]
        centre = shifts.mean(axis=0)
        # Recentring adds terms, so it is kept for the few modes where it matters.
        costly = np.flatnonzero(nonlinear.sum(axis=0))
        centre[costly[np.argsort(-abs(centre[costly]), kind="stable")[_MOST_TILTED:]]] = 0.0
        centre[abs(centre) < _LEAST_TILT] = 0.0
        polynomials = Polynomials.about(chaos, centre)

        offsets = output_map.offset + output_map.scale * output_map.mix(polynomials.mean)
        mixing = mixing_matrix(output_map).tocoo()
        mixing.data *= ~probe.constant[mixing.row] * polynomials.std[mixing.col]
        mixing.eliminate_zeros()

        # An error far out may meet exp at its cap, so the inputs are clamped beyond that too.
        peaks = np.exp(2 * np.minimum(output_map.upper, offsets + 20).clip(max=300))
        peaks = np.where(output_map.signs == 0, 1.0, peaks) / probe.spreads[probe.groups]
        energy = peaks @ (mixing.power(2).tocsr() @ polynomials.energy) * 1e3 / tol**2
        shift = abs(shifts - centre)[:, nonlinear.indices].max(initial=0)
        tails = Tails.covering(energy, shift, probe.excess(centre, costly, RADII))
        return cls(polynomials, mixing, offsets, probe, tails, Exponents.sampled(probe))


@dataclass(frozen=True, eq=False)
class Plan:
    """A network before it is laid out, with each group's expected squared relative error.

    `floor` is the part of `errors` that no price can lower.
    """

    task: Task
    circuit: Circuit
    accuracy: Accuracy
    mixing: sparse.coo_array
    splines: Splines
    errors: Array
    floor: Array

    @classmethod
    def priced(cls, task: Task, prices: Array) -> Plan:
        """Return the plan that minimises size + sum of prices * each group's squared error."""
        probe, polynomials, entries = task.probe, task.polynomials, task.mixing
        rows, columns = entries.coords
        output_prices = (prices / probe.spreads)[probe.groups]
        stakes = probe.slopes[rows] * entries.data**2
        kept = output_prices[rows] * stakes > 1
        latent_prices = np.bincount(columns, output_prices[rows] * stakes * kept, entries.shape[1])
        factoring = factor(polynomials, latent_prices)
        circuit = build_circuit(polynomials, factoring, task.tails)
        accuracy = choose_accuracy(circuit, latent_prices, task.tails)
        logs = task.exponents.outputs
        splines = Splines.priced(task.exponents, output_prices[logs])

        def pooled(latent: Array, left_out: float, own: Array) -> Array:
            parts = np.bincount(rows, stakes * np.where(kept, latent[columns], left_out), len(own))
            return np.bincount(probe.groups, parts + own) / probe.spreads

        own = np.zeros(len(probe.groups))
        own[logs] = splines.errors
        errors = pooled(factoring.dropped - polynomials.beyond + accuracy.errors, 1.0, own)
        rounding = polynomials.beyond + accuracy.round_off
        floor = pooled(rounding, 0.0, (ROUND_OFF / 2 * probe.means) ** 2 * ~probe.constant)
        mixing = sparse.coo_array((entries.data[kept], (rows[kept], columns[kept])), entries.shape)
        return cls(task, circuit, accuracy, mixing, splines, errors + floor, floor)

    def layers(self) -> Layers:
        """Lay the network out."""
        task, probe, logs = self.task, self.task.probe, self.task.exponents.outputs
        centre, output_map = task.polynomials.centre, probe.output_map
        graph = Graph(len(centre))
        latent = lay_out(graph, self.circuit, self.accuracy, task.tails, centre)
        if has_ceiling(output_map).any():
            t = self._with_ceiling(graph, latent)
        else:
            t = latent.mapped(self.mixing, task.offsets)
        plain = sparse.diags_array(1.0 * ((output_map.signs == 0) & ~probe.constant))
        values = t.mapped(plain, probe.means * probe.constant)
        if len(logs):
            arguments = t.mapped(selection(logs, len(probe.means)), -task.exponents.centres)
            results = add_exponentials(graph, arguments, self.splines)
            factors = output_map.signs[logs] * np.exp(task.exponents.centres)
            results = results.mapped(selection(logs, len(probe.means), factors).T)
            values = values.carried(graph, results.layer) + results
        return replace(graph.finish(values.feed(graph)), groups=probe.groups)

    def _with_ceiling(self, graph: Graph, latent: Affine) -> Affine:
        """Return t, with min(rest, ceiling) = ceiling - (ceiling - rest)_+ where there is one."""
        task, output_map = self.task, self.task.probe.output_map
        pick, half, signs, room = ceilings(output_map, task.polynomials.mean)
        rest = pick @ self.mixing @ half
        slack = latent.mapped(-signs @ rest, signs @ room).activated(graph)
        others = latent.mapped(self.mixing - pick.T @ rest, task.offsets + pick.T @ room)
        return others.carried(graph, slack.layer) + slack.mapped(-pick.T @ signs)
