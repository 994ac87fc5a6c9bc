"""The regression of all outputs on the samples so far."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...chaos import MappedChaos, regression
from ...chaos.regression import Component, Effort, Hints, Points, to_lanes
from ...chaos.terms import Terms, degrees_of, modes_of
from ...core.arrays import Array, State
from ...core.threads import spans, thread_map
from .assembly import assemble, linear_part, threshold
from .bounds import capped, guarded
from .encoding import Encoding
from .proposal import Degrees, objective, tilts
from .replay import Replay
from .samples import Batch, Sample
from .task import Outputs

_MAX_ROUNDS = 16
MAX_TERMS = 200_000
MAX_COEFFICIENTS = 1_000_000


@dataclass(frozen=True, eq=False)
class Learner:
    """Samples, their encoding, and the fit of each latent component that has one yet."""

    outputs: Outputs
    batches: list[Batch]
    encoding: Encoding
    components: list[Component]
    tilts: Array
    """The shifts (k, dim) of the Gaussians that the regression attends to besides the standard."""

    @cached_property
    def sample(self) -> Sample:
        """All samples together."""
        return Sample.of(self.batches)

    @cached_property
    def _importance(self) -> Array:
        return self.encoding.importance(self.sample, self.outputs, self.encoding.constant)

    @cached_property
    def load(self) -> Array:
        """What unit mean square error in each component adds to each group's squared error."""
        return self.outputs.pool(self.encoding.basis**2 * self._importance)

    @cached_property
    def _missed(self) -> Array:
        latest = Sample.of(self.batches[-1:])
        return self.outputs.pool(self.encoding.missed(latest) * self._importance)

    def _points(self, sample: Sample) -> Points:
        """Return the sample with the weights of the regression."""
        weights = sample.weights
        if len(self.tilts):
            weights = weights / objective(self.tilts).weights(sample.y)
        return Points.of(sample.y, weights)

    def aimed(self) -> Learner:
        """Return the learner with `tilts` that suit the fit so far."""
        if not self.components or not self.encoding.signs.any():
            return replace(self, tilts=self.tilts[:0])
        chaos = linear_part(self.components, self.sample.y.shape[1])
        encoding = replace(self.encoding, basis=self.encoding.basis[: len(self.components)])
        return replace(
            self,
            tilts=tilts(self.degrees, MappedChaos(chaos, encoding.output_map(self.outputs.groups))),
        )

    def _errors(self, components: list[Component]) -> Array:
        variances = np.array([part.squared_error for part in components])
        return np.sqrt(variances @ self.load + self._missed)

    @property
    def errors(self) -> Array:
        """The leave-one-out estimate of each group's error."""
        return self._errors(self.components)

    @cached_property
    def degrees(self) -> Degrees:
        """The degrees of the error and of the fit."""
        dim = self.sample.y.shape[1]
        total, highest, weight = np.zeros(dim), np.zeros(dim), 1e-300
        for part, load in zip(self.components, self.load.sum(axis=1), strict=True):
            total += part.error_degrees(dim) * part.squared_error * load
            weight += part.squared_error * load
            np.maximum.at(highest, modes_of(part.terms).ravel(), degrees_of(part.terms).ravel())
        return Degrees(total / weight, highest)

    @property
    def gradients_mislead(self) -> bool:
        """Whether the values' errors are far too large for the gradients', as at a jump.

        For a smooth function, Poincare's inequality gives Var e <= E |grad e|^2.
        """
        return any(
            len(part.variances) > 1
            and part.variances[0] > max(10 * part.variances[1:].sum(), 1e-12)
            for part in self.components
        )

    def optimism(self, batch: Batch) -> float:
        """Return the error on a batch that is new to the fit, over the leave-one-out estimate."""
        sample = Sample.of([batch])
        points, parts = self._points(sample), self.components
        z = self.encoding.scaled(sample.values) @ self.encoding.basis[: len(parts)].T
        load = self.load.sum(axis=1)[: len(parts)]
        misses = points.mean(to_lanes((np.column_stack([part(points) for part in parts]) - z) ** 2))
        return float(
            np.sqrt(load @ misses / (load @ [part.squared_error for part in parts] + 1e-300))
        )

    def _equations(self) -> list[tuple[Points, Array]]:
        """Return each component's points and targets: the batches with its gradient, if any."""
        gradients = [self.encoding.gradients(batch) for batch in self.batches]
        shared: dict[tuple[int, ...], tuple[Points, Array]] = {}
        equations = []
        for k in range(len(self.encoding.basis)):
            known = tuple(i for i, slopes in enumerate(gradients) if k < slopes.shape[1])
            if known not in shared:
                whole = len(known) in (0, len(self.batches))
                sample = self.sample if whole else Sample.of([self.batches[i] for i in known])
                z = self.encoding.scaled(sample.values) @ self.encoding.basis.T
                shared[known] = self._points(sample), z
            points, z = shared[known]
            slopes = [np.concatenate([gradients[i][:, k] for i in known])] if known else []
            equations.append((points, to_lanes(np.column_stack([z[:, k], *slopes]))))
        return equations

    def refitted(self, hints: Hints, goal: float, thorough: bool, replay: Replay) -> Learner:
        """Refine the components until the error is within `goal` or stops falling.

        A thorough fit searches more widely and for longer, for when no more solves will come.
        """
        equations = self._equations()
        parts, n = dict(enumerate(self.components)), max(len(equations), 1)
        most = min(MAX_TERMS, MAX_COEFFICIENTS // n)
        # Go on while the misfit falls below `gain` times the last; after `rounds`, below 0.7.
        if thorough:
            effort = Effort(max(1.0, 6 / n**0.5), 0.003 * min(n, 5), most)
            gain, rounds = 0.97 + 0.04 / n, 3 + 3 // n
        else:
            effort = Effort(max(0.6, 2.5 / n**0.5), min(0.02, 0.008 * n), most)
            gain, rounds = 0.8, 2 + 2 // n

        def update(work: Callable[[int], Component], which: list[int]) -> None:
            def run(some: list[int]) -> State:
                done = thread_map(work, some)
                return {f"c{k}": vars(part) for k, part in zip(some, done, strict=True)}

            for span in spans(len(which), 32):
                state = replay.step(partial(run, which[span]))
                parts.update({k: Component(**state[f"c{k}"]) for k in which[span]})

        def absorb(k: int) -> Component:
            if k in parts and len(parts[k].variances) == equations[k][1].shape[1]:
                return regression.absorb(parts[k], *equations[k])
            return regression.start(*equations[k], hints)

        def refine(k: int) -> Component:
            return regression.refine(parts[k], *equations[k], hints, enough, effort)

        active = list(range(len(equations)))
        update(absorb, active)
        best = [parts[k] for k in active]
        for done in range(1, _MAX_ROUNDS + 1):
            error = self._errors(best).max()
            # The error that each component could have if all had the same.
            enough = max(goal, 0.3 * error) / np.sqrt(self.load.sum(axis=0).max() + 1e-300)
            active = [
                k
                for k in active
                if best[k].squared_error > max((0.1 if thorough else 0.4) * enough**2, 1e-29)
            ]
            if error <= goal or not active:
                break
            update(refine, active)
            ratios = {k: parts[k].misfit / best[k].misfit for k in active}
            best = [parts[k] if ratios.get(k, 2) < 1.2 else part for k, part in enumerate(best)]
            active = [k for k in active if ratios[k] < (gain if done < rounds else 0.7)]
        return replace(self, components=best)

    def expansion(self, errors: Array, room: Array, fixed: Terms | None) -> MappedChaos:
        """Return the fit, whose groups have these errors, less terms that add up to `room`."""
        cut = threshold(self.components, self.load, errors, room) if fixed is None else 0.0
        chaos = assemble(self.components, cut, self.sample.y.shape[1], fixed)
        mapped = capped(chaos, self.encoding, self.outputs.groups, self.sample, errors.max())
        return guarded(
            mapped, self.encoding, self.sample, np.hypot(errors, room).max(), self.degrees
        )

    def state(self) -> State:
        """Return the learner as plain data."""
        return {
            "outputs": vars(self.outputs),
            "batches": {f"batch{i}": batch.state() for i, batch in enumerate(self.batches)},
            "encoding": vars(self.encoding),
            "components": {f"component{k}": vars(part) for k, part in enumerate(self.components)},
            "tilts": self.tilts,
        }

    @classmethod
    def from_state(cls, state: State) -> Learner:
        """Invert `state`."""
        batches, parts = state["batches"], state["components"]
        return cls(
            Outputs(**state["outputs"]),
            [Batch.from_state(batches[f"batch{i}"]) for i in range(len(batches))],
            Encoding(**state["encoding"]),
            [Component(**parts[f"component{k}"]) for k in range(len(parts))],
            state["tilts"],
        )
