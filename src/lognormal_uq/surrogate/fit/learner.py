"""The regression of all outputs on the samples so far."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...chaos import MappedChaos, regression
from ...chaos.regression import Component, Hints, Points, to_lanes
from ...chaos.regression.knobs import K
from ...core.arrays import Array, State
from ...core.threads import spans, thread_map
from .assembly import assemble, survivors
from .encoding import Encoding
from .replay import Replay
from .samples import Batch, Sample
from .task import Outputs

MAX_TERMS = 200_000
MAX_COEFFICIENTS = 1_000_000


@dataclass(frozen=True, eq=False)
class Learner:
    """Samples, their encoding, and the fit of each latent component that has one yet."""

    outputs: Outputs
    batches: list[Batch]
    encoding: Encoding
    components: list[Component]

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

    def _errors(self, components: list[Component]) -> Array:
        variances = np.array([part.variances[0] for part in components])
        return np.sqrt(variances @ self.load + self._missed)

    @property
    def errors(self) -> Array:
        """The leave-one-out estimate of each group's error."""
        return self._errors(self.components)

    @property
    def error_degrees(self) -> Array:
        """The mean degree of the error in each mode."""
        dim = self.sample.y.shape[1]
        total, weight = np.zeros(dim), 1e-300
        for part, load in zip(self.components, self.load.sum(axis=1), strict=True):
            total += part.error_degrees(dim) * part.variances[0] * load
            weight += part.variances[0] * load
        return total / weight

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
                shared[known] = Points.of(sample.y, sample.weights), z
            points, z = shared[known]
            slopes = [np.concatenate([gradients[i][:, k] for i in known])] if known else []
            equations.append((points, to_lanes(np.column_stack([z[:, k], *slopes]))))
        return equations

    def refitted(self, hints: Hints, goal: float, thorough: bool, replay: Replay) -> Learner:
        """Refine the components until the error is within `goal` or stops falling."""
        equations = self._equations()
        parts = dict(enumerate(self.components))

        def update(work: Callable[[int], Component], which: list[int]) -> None:
            def run(some: list[int]) -> State:
                return {f"c{k}": vars(part) for k, part in zip(some, thread_map(work, some), strict=True)}

            for span in spans(len(which), 32):
                state = replay.step(partial(run, which[span]))
                parts.update({k: Component(**state[f"c{k}"]) for k in which[span]})

        def absorb(k: int) -> Component:
            if k in parts and len(parts[k].variances) == equations[k][1].shape[1]:
                return regression.absorb(parts[k], *equations[k])
            return regression.start(*equations[k], hints)

        def refine(k: int) -> Component:
            limit = min(MAX_TERMS, MAX_COEFFICIENTS // len(equations))
            return regression.refine(parts[k], *equations[k], hints, target, K.effort if thorough else 1, limit)

        active = list(range(len(equations)))
        update(absorb, active)
        best, strikes = dict(parts), dict.fromkeys(active, 0)
        gain, patience = (K.last, 2) if thorough else (K.again, 1)
        for _ in range(12):
            error = self._errors([best[k] for k in sorted(best)]).max()
            # The error that each component could have if all had the same.
            target = max(goal, 0.3 * error) / np.sqrt(self.load.sum(axis=0).max() + 1e-300)
            active = [k for k in active if strikes[k] < patience and best[k].variances[0] > max(0.1 * target**2, 1e-29)]
            if error <= goal or not active:
                break
            update(refine, active)
            for k in active:
                ratio = np.sqrt(parts[k].variances[0] / best[k].variances[0])
                strikes[k] = strikes[k] + 1 if ratio > gain else 0
                if ratio < 1.2:
                    best[k] = parts[k]
            if K.verbose: print(f"   n={len(self.sample.y)} active={len(active)} T={sum(len(p.terms) for p in parts.values())} P={sum(len(p.parents) for p in parts.values())} its={K.its} loo={self._errors([best[k] for k in sorted(best)]).max():.2e}")
        return replace(self, components=[best[k] for k in sorted(best)])

    def expansion(self, goal: float, hints: Hints) -> MappedChaos:
        """Return the fit, pruned as far as an estimated error of `goal` allows."""
        errors = self.errors
        keep = [np.ones(len(part.c), bool) for part in self.components]
        if hints.fixed is None and self.components:
            keep = survivors(self.components, self.load, errors, goal)
        return assemble(
            self.components, keep, self.encoding, self.outputs.groups, self.sample.values,
            errors.max(), len(hints.b), hints.fixed,
        )

    def state(self) -> State:
        """Return the learner as plain data."""
        return {
            "outputs": vars(self.outputs),
            "batches": {f"batch{i}": batch.state() for i, batch in enumerate(self.batches)},
            "encoding": vars(self.encoding),
            "components": {f"component{k}": vars(part) for k, part in enumerate(self.components)},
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
        )
