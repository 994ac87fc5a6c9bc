"""Truths that owe nothing to the networks: plain loops, quadrature and importance sampling."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from lognormal_uq.chaos import HermiteChaos, OutputMap, weighted_set


class Truth:
    @staticmethod
    def loop(network, y):
        """Eq. 1.1, by sparse products and activations."""
        power = int(network.activation[4:] or 1)
        x = np.asarray(y, float).T
        for layer, (w, b) in enumerate(network.layers()):
            x = w @ (np.maximum(x, 0) ** power if layer else x) + b[:, None]
        return x.T

    @staticmethod
    def line(reach=22.0, n=20_001):
        """Points and weights of the trapezoidal rule for one Gaussian, far into its tails."""
        x = np.linspace(-reach, reach, n) + 1e-4 * np.pi
        return x[:, None], np.exp(-(x**2) / 2) * (x[1] - x[0]) / np.sqrt(2 * np.pi)

    @staticmethod
    def samples(dim, widths=(1, 1.5, 2.5), wide=3, n=30_000):
        """Samples whose first `wide` modes are widened, and their weights."""
        y = np.random.default_rng(7).standard_normal((n, dim))
        widths, wide = np.array(widths, float), min(wide, dim)
        y[:, :wide] *= np.resize(widths, n)[:, None]
        radii = (y[:, :wide] ** 2).sum(axis=1, keepdims=True)
        weights = np.exp(-logsumexp(radii * (1 - widths**-2) / 2 - wide * np.log(widths), axis=1))
        return y, weights / weights.sum()

    @staticmethod
    def error(values, truth, weights, variance=None):
        """Each output's error, relative to its spread."""
        variance = weights @ (truth - weights @ truth) ** 2 if variance is None else variance
        return np.sqrt(weights @ (values - truth) ** 2 / variance)

    @staticmethod
    def chaos(dim, n_terms, n_outputs=1, seed=0, decay=0.3):
        """Random coefficients that decay as those of a response surface do; variance 1."""
        b = np.arange(1.0, dim + 1) ** -1.5
        indices = weighted_set(b, n_terms=n_terms, p=0.5, r=2.0)
        sizes = np.exp(indices @ np.log(decay * b)) / np.sqrt(1 + indices.sum(axis=1)) ** 3
        c = sizes[:, None] * np.random.default_rng(seed).standard_normal((n_terms, n_outputs))
        c[1:] /= np.linalg.norm(c[1:], axis=0)
        return HermiteChaos(indices, c)

    @staticmethod
    def cubic(dim, n_outputs, seed, decay=1.0):
        """Every term up to degree 3; degree d has about decay^(d - 1) of the linear part's norm."""
        indices = np.array([i for i in itertools.product(range(4), repeat=dim) if 0 < sum(i) < 4])
        degrees = indices.sum(axis=1)
        sizes = decay ** (degrees - 1.0) / np.sqrt(np.bincount(degrees)[degrees])
        c = sizes[:, None] * np.random.default_rng(seed).standard_normal((len(indices), n_outputs))
        return HermiteChaos(indices, c / np.linalg.norm(c, axis=0))

    @staticmethod
    def output_map(signs, offset=0.0, scale=1.0, cap=9.0, components=None, groups=None):
        offset, scale = offset + np.zeros(len(signs)), scale + np.zeros(len(signs))
        groups = np.arange(len(signs)) if groups is None else groups
        caps = offset - cap * scale, offset + cap * scale
        return OutputMap(offset, scale, np.array(signs), *caps, np.array(groups), components)


@pytest.fixture(scope="session")
def truth():
    return Truth
