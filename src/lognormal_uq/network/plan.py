"""One candidate ReLU network: what it is, for given prices, and the error that it should have."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..chaos import HermiteChaos, OutputMap
from ..core.arrays import Array, BoolArray
from .accuracy import Accuracy, choose_accuracy
from .circuit import Circuit, build_circuit
from .errors import ROUND_OFF
from .exponential import Exponents, Splines, add_exponentials
from .factoring import factor
from .graph import Affine, Graph, selection, sums_by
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
        probe = Probe.draw(chaos, output_map, shifts, tol, 16.0 * int(needed))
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
        return cls(polynomials, mixing, offsets, probe, tails, Exponents.sampled(probe, tol))

    @cached_property
    def _stakes(self) -> Array:
        """For each entry of `mixing`: its group's squared relative error for a unit of z's."""
        probe, rows = self.probe, self.mixing.row
        return probe.slopes[rows] * self.mixing.data**2 / probe.spreads[probe.groups[rows]]

    def worth(self, prices: Array) -> Array:
        """Return what each entry of `mixing` is worth in weights, at the groups' prices."""
        return prices[self.probe.groups[self.mixing.row]] * self._stakes

    def pooled(self, latent: Array, own: Array | float = 0.0) -> Array:
        """Return the groups' squared relative errors, from those of z by entry and those of G."""
        groups, spreads = self.probe.groups, self.probe.spreads
        parts = np.bincount(groups[self.mixing.row], self._stakes * latent, len(spreads))
        return parts + np.bincount(groups, np.broadcast_to(own, groups.shape)) / spreads


@dataclass(frozen=True, eq=False)
class Outline:
    """The terms and products that are worth their weights, when group g pays prices[g] for error^2.

    `kept` marks the entries of the task's mixing matrix that stay, and `dropped` is each group's
    squared relative error from all that does not.
    """

    task: Task
    prices: Array
    kept: BoolArray
    circuit: Circuit
    dropped: Array

    @classmethod
    def priced(cls, task: Task, prices: Array) -> Outline:
        """Return the outline that minimises size + sum of prices * each group's squared error."""
        worth = task.worth(prices)
        kept, columns = worth > 1, task.mixing.col
        latent_prices = sums_by(columns, worth * kept, task.mixing.shape[1])
        factoring = factor(task.polynomials, latent_prices)
        circuit = build_circuit(task.polynomials, factoring, task.tails)
        dropped = task.pooled(np.where(kept, factoring.dropped[columns], 1.0))
        return cls(task, prices, kept, circuit, dropped)


@dataclass(frozen=True, eq=False)
class Plan:
    """A network before it is laid out, with each group's expected squared relative error.

    `floor` is the part of `errors` that no price can lower.
    """

    outline: Outline
    prices: Array
    accuracy: Accuracy
    splines: Splines
    errors: Array
    floor: Array

    @classmethod
    def priced(cls, outline: Outline, prices: Array) -> Plan:
        """Return the outline with blocks as accurate as these prices pay for."""
        task, kept = outline.task, outline.kept
        probe, columns, logs = task.probe, task.mixing.col, task.exponents.outputs
        latent_prices = sums_by(columns, task.worth(prices) * kept, task.mixing.shape[1])
        accuracy = choose_accuracy(outline.circuit, latent_prices, task.tails)
        splines = Splines.priced(task.exponents, (prices / probe.spreads)[probe.groups[logs]])

        own, least = np.zeros((2, len(probe.groups)))
        own[logs], least[logs] = splines.errors, splines.floor
        last_digit = (ROUND_OFF / 2 * probe.means) ** 2 * ~probe.constant
        rounding = task.pooled(accuracy.round_off[columns] * kept, last_digit)
        errors = outline.dropped + task.pooled(accuracy.errors[columns] * kept, own) + rounding
        floor = rounding + task.pooled(task.polynomials.beyond[columns] * kept, least)
        return cls(outline, prices, accuracy, splines, errors, floor)

    def layers(self) -> Layers:
        """Lay the network out."""
        task, kept = self.outline.task, self.outline.kept
        probe, logs, mixing = task.probe, task.exponents.outputs, task.mixing.copy()
        mixing.data *= kept
        centre, output_map = task.polynomials.centre, probe.output_map
        graph = Graph(len(centre))
        latent = lay_out(graph, self.outline.circuit, self.accuracy, task.tails, centre)
        if has_ceiling(output_map).any():
            t = _with_ceiling(graph, latent, mixing, task)
        else:
            t = latent.mapped(mixing, task.offsets)
        plain = sparse.diags_array(1.0 * ((output_map.signs == 0) & ~probe.constant))
        values = t.mapped(plain, probe.means * probe.constant)
        if len(logs):
            arguments = t.mapped(selection(logs, len(probe.means)), -task.exponents.centres)
            results = add_exponentials(graph, arguments, self.splines)
            factors = np.copysign(np.exp(task.exponents.centres), output_map.signs[logs])
            results = results.mapped(selection(logs, len(probe.means), factors).T)
            values = values.carried(graph, results.layer) + results
        return replace(graph.finish(values.feed(graph)), groups=probe.groups)


def _with_ceiling(graph: Graph, latent: Affine, mixing: sparse.coo_array, task: Task) -> Affine:
    """Return t, with min(rest, ceiling) = ceiling - (ceiling - rest)_+ where there is one."""
    pick, half, signs, room = ceilings(task.probe.output_map, task.polynomials.mean)
    rest = pick @ mixing @ half
    slack = latent.mapped(-signs @ rest, signs @ room).activated(graph)
    others = latent.mapped(mixing - pick.T @ rest, task.offsets + pick.T @ room)
    return others.carried(graph, slack.layer) + slack.mapped(-pick.T @ signs)
