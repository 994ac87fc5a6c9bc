"""Public samplers and pCN on a `LogPosterior`. Each returns draws of shape (chains, draws, dim)."""

import blackjax
import emcee
import jax
import numpy as np

jax.config.update("jax_enable_x64", True)


def pcn(density, start, mean, root, beta, n_steps, thin=1):
    """Crank-Nicolson steps that keep N(mean, root root^T) invariant; also the share accepted."""
    rng = np.random.default_rng(0)

    def excess(z):
        return density(mean + z @ root.T) + 0.5 * np.vecdot(z, z)

    z = np.linalg.solve(root, (start - mean).T).T
    value, draws, accepted = excess(z), [], 0.0
    for step in range(n_steps):
        proposal = np.sqrt(1 - beta**2) * z + beta * rng.standard_normal(z.shape)
        new = excess(proposal)
        accept = -rng.standard_exponential(len(z)) < new - value
        z[accept], value[accept] = proposal[accept], new[accept]
        accepted += accept.mean() / n_steps
        if step % thin == 0:
            draws.append(mean + z @ root.T)
    return np.stack(draws, axis=1), accepted


def emcee_moves(density, start, n_steps):
    """Differential-evolution moves, with half the ensemble in each batch of solves."""
    sampler = emcee.EnsembleSampler(
        *start.shape, density, moves=emcee.moves.DEMove(), vectorize=True
    )
    sampler.run_mcmc(start, n_steps)
    return sampler.get_chain().swapaxes(0, 1)


def blackjax_runner(density, start, covariance, n_leapfrog=None):
    """Return run(step_size, n_draws) for HMC, or NUTS if `n_leapfrog` is None, compiled already.

    The chains are vectorised, so that each gradient is one batched call of the solver.
    """
    shapes = jax.ShapeDtypeStruct((), float), jax.ShapeDtypeStruct(start.shape[1:], float)

    def both(y):
        return jax.pure_callback(density.value_and_gradient, shapes, y, vmap_method="expand_dims")

    log_density = jax.custom_vjp(lambda y: both(y)[0])
    log_density.defvjp(both, lambda gradient, cotangent: (cotangent * gradient,))

    def kernel(step_size):
        if n_leapfrog is None:
            return blackjax.nuts(log_density, step_size, covariance)
        return blackjax.hmc(log_density, step_size, covariance, n_leapfrog)

    @jax.jit
    def advance(seed, states, step_size):
        keys = jax.random.split(jax.random.key(seed), len(start))
        return jax.vmap(kernel(step_size).step)(keys, states)[0]

    first = jax.vmap(kernel(0.1).init)(start)
    advance(0, first, 0.1)

    def run(step_size, n_draws):
        states, draws = first, []
        for seed in range(n_draws):
            states = advance(seed, states, step_size)
            draws.append(np.asarray(states.position))
        return np.stack(draws, axis=1)

    return run
