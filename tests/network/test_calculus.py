"""Layers, and the calculus of networks, against plain loops."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from lognormal_uq.network import Layers, affine, check_activation, compose, identity, pad, parallel

ACTIVATIONS = st.sampled_from(["relu", "relu2", "relu3"])
HIDDEN = st.lists(st.integers(1, 5), max_size=2)


def random_network(widths, activation="relu", seed=0):
    rng = np.random.default_rng([seed, *widths])
    shapes = zip(widths[1:], widths, strict=False)
    pairs = [
        (rng.uniform(-1, 1, s) * (rng.random(s) < 0.7), rng.uniform(-1, 1, s[0])) for s in shapes
    ]
    return Layers.from_pairs(pairs, activation)


def points(dim, n=37):
    return np.random.default_rng(1).uniform(-1, 1, (n, dim))


def test_size_and_depth_are_the_papers():
    network = Layers.from_pairs([([[1, 0], [2, 3]], [0, 4]), ([[5, 0]], [0])])
    assert (network.size, network.depth) == (5, 1)
    assert_array_equal(network([[1, 1], [-1, 1]]), [[5], [0]])


@given(HIDDEN, ACTIVATIONS, st.integers(0, 40))
def test_kernel_matches_the_plain_loop(truth, hidden, activation, n):
    network = random_network([3, *hidden, 2], activation)
    assert_allclose(network(points(3, n)), truth.loop(network, points(3, n)), atol=1e-12)


def test_values_do_not_depend_on_the_batch_or_the_threads():
    network, y = random_network([3, 60, 60, 2]), points(3, 20_001)
    with lq.threads(2):
        values = network(y)
    assert_array_equal(values[-7:], network(y[-7:]))
    assert_array_equal(values[5], network(y[5]))


@given(HIDDEN, HIDDEN, ACTIVATIONS)
def test_composition(first, second, activation):
    f, g = random_network([4, *first, 2], activation), random_network([3, *second, 4], activation)
    both = compose(f, g)
    assert both.depth == f.depth + g.depth
    assert_allclose(both(points(3)), f(g(points(3))), rtol=1e-10, atol=1e-10)


def test_composition_through_the_identity_at_most_doubles_the_size():
    f, g = random_network([1, 30, 1]), random_network([1, 31, 1])
    assert compose(f, identity(1), g).size <= 2 * (f.size + g.size) < compose(f, g).size


@given(HIDDEN, HIDDEN, ACTIVATIONS, st.booleans())
def test_stacking(first, second, activation, shared):
    f, g = random_network([3, *first, 2], activation), random_network([3, *second, 1], activation)
    y = points(3 if shared else 9)
    parts = [y] * 3 if shared else np.split(y, 3, axis=1)
    expected = np.hstack([network(x) for network, x in zip((f, g, f), parts, strict=True)])
    assert_allclose(parallel(f, g, f, shared_input=shared)(y), expected, atol=1e-9)


@given(HIDDEN, ACTIVATIONS, st.integers(0, 4))
def test_padding_keeps_the_function(hidden, activation, extra):
    network = random_network([3, *hidden, 2], activation)
    padded = pad(network, network.depth + extra)
    assert padded.depth == network.depth + extra
    assert_allclose(padded(points(3)), network(points(3)), atol=1e-9)


def test_identity_is_exact_and_costs_two_weights_a_layer():
    y = points(3) * [1e-200, 1, 1e200]
    assert_array_equal(identity(3, 5)(y), y)
    assert identity(3, 5).size == 2 * 3 * 6


@given(HIDDEN, ACTIVATIONS)
def test_gradients_match_finite_differences(hidden, activation):
    network, y, w = random_network([3, *hidden, 2], activation), points(3), points(2)[::-1]
    rng, step = np.random.default_rng(2), 1e-7
    directions = [rng.standard_normal(a.shape) for a in (y, network.weights, network.biases)]

    def moved(t):
        dy, dw, db = (t * d for d in directions)
        return (w * network.reweighted(network.weights + dw, network.biases + db)(y + dy)).sum()

    slope = sum(map(np.vdot, network.pull_back(y, w, parameters=True), directions))
    assert_allclose(slope, (moved(step) - moved(-step)) / (2 * step), rtol=1e-5, atol=1e-6)


def test_state_and_pickle_are_exact():
    network = random_network([3, 4, 2], "relu2")
    for copy in (Layers.from_state(network.state()), pickle.loads(pickle.dumps(network))):
        assert_array_equal(copy(points(3)), network(points(3)))
        assert not copy.weights.flags.writeable


@pytest.mark.parametrize("name", ["columns", "pointers", "widths"])
@pytest.mark.parametrize("change", [-100, 100])
def test_a_damaged_state_is_refused(name, change):
    state = random_network([3, 4, 2]).state()
    state[name] = state[name] + change * (np.arange(len(state[name])) == 1)
    with pytest.raises(ValueError, match="do not describe a network"):
        Layers.from_state(state)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compose(identity(2), identity(3)), "cannot feed"),
        (lambda: parallel(identity(1), identity(1, 1, "relu2")), "activations"),
        (lambda: parallel(identity(1), identity(2), shared_input=True), "same number"),
        (lambda: pad(identity(1, 3), 2), "at least 3"),
        (lambda: affine([[1.0, 2.0]], [1.0, 2.0]), "shape"),
        (lambda: affine([[np.nan]]), "NaN"),
        (lambda: identity(2)([[1.0, 2.0], [3.0, np.nan]]), r"y\[1, 1\]"),
        (lambda: identity(2)([1.0, 2.0, 3.0]), "2 modes"),
        (lambda: check_activation("tanh"), "relu2"),
        (lambda: check_activation("relu0"), "unknown"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
