"""The plots of a posterior show its numbers."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lognormal_uq as lq
from benchmarks.harness import study
from benchmarks.problems import Problem


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_figure_has_maps_residuals_and_traces(dim):
    model = lq.ResponseMap(*study(Problem(dim, 4, 3, 3.0, 0.3, 0.5, "sensors")))
    data = model(np.ones(3))
    data[1] = np.nan
    posterior = lq.invert(model, data, 0.01, chains=8, draws=200)
    figure = lq.plots.posterior_figure(posterior)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    mean, _, residuals, trace = figure.axes[:4]
    if dim == 2:
        assert_allclose(
            mean.collections[0].get_array(), posterior.log_coefficient_mean / np.log(10)
        )
    middle = np.median(posterior.predict(n=400) - data, axis=0) / 0.01
    assert_allclose(residuals.lines[0].get_ydata().astype(float), np.delete(middle, 1), atol=1e-9)
    assert_allclose(trace.lines[0].get_ydata(), posterior.samples[0, :, posterior.rhat.argmax()])
