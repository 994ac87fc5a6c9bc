import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lognormal_uq as lq
from lognormal_uq.chaos import TailMixture, terms
from lognormal_uq.chaos.regression.design import Design, Points, to_lanes


def rows(table):
    return set(map(tuple, table.toarray()))


@given(st.lists(st.floats(0.05, 1), min_size=1, max_size=3), st.floats(1e-3, 1))
def test_the_weighted_set_is_that_of_its_formula(b, eps):
    p, r, K = 0.5, 3.5, 1.3
    box = np.array(list(itertools.product(range(9), repeat=len(b))))
    c = np.where(box > 0, np.maximum(1, K * np.power(b, p - 1)) ** 2 * box**r, 1).prod(axis=1)
    found = rows(lq.weighted_set(b, eps=eps, p=p, r=r, K=K))
    assert (
        set(map(tuple, box[c * eps < 1 - 1e-6]))
        <= found
        <= set(map(tuple, box[c * eps < 1 + 1e-6]))
    )


def test_the_analytic_set_is_a_box():
    assert rows(lq.analytic_set([1, 2, 9], np.exp(-3.1))) == set(
        itertools.product(range(10), range(3), [0])
    )


def test_sets_that_are_too_large_are_refused():
    with pytest.raises(ValueError, match="raise eps"):
        lq.analytic_set(np.ones(20), 1e-3)
    with pytest.raises(ValueError, match="lower n_terms"):
        lq.weighted_set(np.ones(20), n_terms=10**9)


@given(st.integers(0, 999))
def test_closure_adds_exactly_the_smaller_terms(seed):
    tops = np.unique(np.random.default_rng(seed).integers(0, 4, (3, 4)), axis=0)
    closed = terms.downward_closure(terms.from_indices(terms.as_indices(tops)))
    expected = {mu for top in tops for mu in itertools.product(*map(range, top + 1))}
    assert len(closed) == len(expected) and rows(terms.to_indices(closed, 4)) == expected


@given(st.integers(0, 999), st.integers(1, 40))
def test_the_design_acts_like_its_dense_matrix(seed, n):
    rng = np.random.default_rng(seed)
    table = np.unique(rng.integers(0, 4, (20, 3)), axis=0)
    y, c, v = rng.normal(size=(n, 3)), rng.normal(size=len(table)), rng.normal(size=(n, 4))
    design = Design(terms.from_indices(terms.as_indices(table)), Points.of(y, np.ones(n)), 4)
    values, slopes = lq.HermiteChaos(table[design.order], np.eye(len(table))).value_and_jacobian(y)
    dense = np.concatenate([values[:, :, None], slopes], axis=2)
    for squared in (False, True):
        matrix = dense ** (1 + squared)
        product = design.apply(c, squared).transpose(0, 2, 1).reshape(-1, 4)[:n]
        assert_allclose(product, c @ matrix, atol=1e-9)
        assert_allclose(
            design.transpose(to_lanes(v), squared), np.einsum("ntm,nm->t", matrix, v), atol=1e-9
        )


def test_weighted_tail_samples_give_gaussian_moments():
    q = TailMixture(
        np.array([0.3, 0.7]), np.array([[0, 0], [1.0, 0]]), np.array([[1, 1], [2.0, 1.5]])
    )
    y = q.place(np.random.default_rng(0).standard_normal((400_000, 2)))
    weights = q.weights(y)
    assert weights.max() <= 1 / 0.3
    assert_allclose([np.mean(weights * y[:, 0] ** k) for k in (0, 2, 8)], [1, 1, 105], rtol=0.01)


def test_terms_of_low_degree_never_share_a_key():
    modes, degrees = np.divmod(np.arange(100_000 * 16), 16)
    singles = ((modes << terms.SHIFT) + degrees + 1).astype(np.int32)[:, None]
    pairs = ((np.transpose(np.triu_indices(1000, 1)) << terms.SHIFT) + 1).astype(np.int32)
    keys = terms.keys_of(terms.stack(singles, pairs))
    assert len(np.unique(keys)) == len(keys)
