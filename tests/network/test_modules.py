"""The torch modules: values, derivatives, precision, devices, training and export."""

import copy
import io
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from lognormal_uq import ChaosModule
from lognormal_uq.chaos import HermiteChaos, MappedChaos
from lognormal_uq.network import (
    AccuracyError,
    Network,
    compile_layers,
    compile_network,
)

Y = np.random.default_rng(3).standard_normal((300, 6))


@pytest.fixture(scope="module")
def exact(truth):
    components = np.random.default_rng(0).uniform(-1, 1, (2, 3))
    output_map = truth.output_map([1, 0, -1], -1.0, 0.5, components=components)
    return MappedChaos(truth.chaos(6, 60, 2), output_map)


@pytest.fixture(scope="module")
def layers(exact):
    return compile_layers(exact.latent_chaos, 1e-4, output_map=exact.output_map)


@pytest.fixture(params=["relu", "relu2", "chaos"])
def module(request, exact, layers):
    if request.param == "chaos":
        return ChaosModule(exact.latent_chaos, exact.output_map)
    if request.param == "relu2":
        return compile_network(exact.latent_chaos, 1e-6, "relu2", output_map=exact.output_map)
    return Network(layers)


def test_the_layers_give_the_modules_values(truth, layers):
    network = Network(layers)
    assert_allclose(network(torch.tensor(Y)).detach(), truth.loop(network, Y), atol=1e-12)
    assert network.size == sum(w.nnz + np.count_nonzero(b) for w, b in network.layers())
    assert network.size == sum(p.numel() for p in network.parameters())
    assert network.depth == len(network.layers()) - 1


def test_shapes(module, exact):
    assert_allclose(module(Y), exact(Y), atol=2e-3)
    for shape in [(6,), (0, 6), (2, 5, 6)]:
        y = torch.zeros(shape, requires_grad=True)
        values = module(y)
        values.sum().backward()
        assert values.shape == (*shape[:-1], 3) and values.dtype == torch.float64
    for y, message in [(torch.zeros(5), "6 modes"), (torch.full((6,), torch.nan), "NaN")]:
        with pytest.raises(ValueError, match=message):
            module(y)


def test_the_path_of_other_devices_agrees_with_the_kernels(module):
    y, w = torch.tensor(Y, requires_grad=True), torch.tensor(Y[:, :3])
    inputs = [y, *module.parameters()]
    fast, plain = module(y), module.in_chunks(y, module.tensors())
    assert_allclose(plain.detach(), fast.detach(), atol=1e-11)
    for a, b in zip(*(torch.autograd.grad(v, inputs, w) for v in (fast, plain)), strict=True):
        assert_allclose(a, b, rtol=1e-7, atol=1e-7)


def test_jacobians_by_every_kind_of_autograd(module, exact):
    y = torch.tensor(Y[0])
    jacobian = torch.autograd.functional.jacobian(module, y)
    assert_allclose(jacobian, exact.jacobian(Y[0]), atol=0.03)
    for other in (
        torch.autograd.functional.jacobian(module, y, vectorize=True),
        torch.func.jacrev(module)(y),
        torch.func.jacfwd(module)(y),
        torch.func.vmap(torch.func.jacrev(module))(y[None])[0],
    ):
        assert_allclose(other.detach(), jacobian, atol=1e-9)


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-8])
def test_the_relu_gradient_is_within_the_root_of_tol(exact, tol):
    layers = compile_layers(exact.latent_chaos, tol, output_map=exact.output_map)
    y = torch.tensor(Y, requires_grad=True)
    Network(layers)(y)[:, 0].sum().backward()
    slopes = exact.jacobian(Y)[:, 0]
    assert np.linalg.norm(y.grad.numpy() - slopes) <= 2 * tol**0.5 * np.linalg.norm(slopes)


def test_second_derivatives_of_a_chaos(exact):
    module = ChaosModule(exact.latent_chaos, exact.output_map)
    assert torch.autograd.gradgradcheck(module, torch.tensor(Y[:2], requires_grad=True))


def test_every_module_follows_a_ceiling(truth):
    # G = exp(y_0 / 2 + min(H_2(y_1) / 2, 0.3)), and the same without exp or ceiling
    chaos = HermiteChaos([[1, 0], [0, 2]], np.eye(2) / 2)
    output_map = truth.output_map([1, 0], components=np.ones((2, 2)))
    output_map = replace(output_map, ceiling=np.array([0.3, np.inf]))
    y = torch.tensor(Y[:, :2], requires_grad=True)
    linear, rest = y[:, 0] / 2, (y[:, 1] ** 2 - 1) / 8**0.5
    exact = torch.stack([(linear + rest.clamp(max=0.3)).exp(), linear + rest], dim=1)
    slopes = torch.autograd.grad(exact.sum(), y)[0]
    networks = [compile_network(chaos, 1e-8, a, output_map=output_map) for a in ("relu", "relu2")]
    for module in (ChaosModule(chaos, output_map), *networks):
        for values in (module(y), module.in_chunks(y, module.tensors())):
            assert_allclose(values.detach(), exact.detach(), atol=1e-6)
            assert_allclose(torch.autograd.grad(values.sum(), y)[0], slopes, atol=2e-3)


@pytest.mark.parametrize("indices", [[[0, 0]], [[0, 1]], [[0, 0], [3, 0], [2, 1]]])
def test_small_chaoses_on_the_plain_path(indices):
    chaos = HermiteChaos(indices, np.arange(1.0, len(indices) + 1))
    values = ChaosModule(chaos).plain(torch.tensor(Y[:, :2]), ())
    assert_allclose(values, chaos(Y[:, :2]), atol=1e-12)


def test_another_device(module):
    with pytest.raises(ValueError, match="move one"):
        module(torch.zeros(6, device="meta"))
    y = torch.zeros(7, 6, device="meta", dtype=torch.float64, requires_grad=True)
    values = module.to("meta")(y)
    values.sum().backward()
    assert values.shape == (7, 3) and values.is_meta and y.grad.is_meta


def test_float32_is_right_to_its_stated_accuracy(module):
    before, stated = module(Y), module.float32_error()
    y = torch.tensor(Y, dtype=torch.float32)
    module.float()
    for values in (module(y), module.in_chunks(y, module.tensors())):
        assert values.dtype == torch.float32
        errors = np.sqrt(((values.detach().numpy() - before) ** 2).mean(axis=0)) / before.std(
            axis=0
        )
        assert errors.max() <= 2 * stated <= 1e-3


def test_a_precision_that_would_be_wrong_is_refused(layers):
    network = compile_network(HermiteChaos([[0], [2]], [1e6, 0.1]), 1e-3)
    with pytest.raises(AccuracyError, match="float32 would add"):
        torch.nn.Sequential(network).to(torch.float32)
    assert network.weight.dtype == torch.float64
    with pytest.raises(AccuracyError, match="too coarse"):
        Network(layers).half()


def test_fine_tuning_keeps_the_sparsity(exact):
    network = compile_network(exact.latent_chaos, 1e-2, output_map=exact.output_map)
    before, y, target = network.layers(), torch.tensor(Y), torch.tensor(1.1 * exact(Y))
    optimiser, losses = torch.optim.Adam(network.parameters(), lr=1e-5), []
    for _ in range(40):
        optimiser.zero_grad()
        loss = ((network(y) - target) ** 2).mean()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2
    for (w, b), (v, c) in zip(before, network.layers(), strict=True):
        assert_array_equal(w.toarray() != 0, v.toarray() != 0)
        assert_array_equal(b != 0, c != 0)
    assert_array_equal(network.frozen()(Y), network(Y))


def test_saving_and_copying(layers):
    network, file = Network(layers), io.BytesIO()
    with torch.no_grad():
        network.weight *= 1.001
    torch.save(network.state_dict(), file)
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    fresh = Network(layers)
    fresh.load_state_dict(state)
    copies = copy.deepcopy(network), pickle.loads(pickle.dumps(network))
    for other in (fresh, Network.from_state_dict(state), *copies):
        assert_array_equal(other(Y), network(Y))
    state["columns"] += 10**6
    with pytest.raises(ValueError, match="do not describe"):
        fresh.load_state_dict(state)


@pytest.mark.parametrize("kind", ["relu", "relu2", "constant"])
def test_onnx_runs_and_stays_sparse(exact, kind, tmp_path):
    runtime, onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx")
    if kind == "constant":
        network = compile_network(HermiteChaos([[0] * 6], [2.0]), 1e-3)
    else:
        network = compile_network(exact.latent_chaos, 1e-4, kind, output_map=exact.output_map)
    network.export_onnx(tmp_path / "network.onnx")
    model = onnx.load(tmp_path / "network.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert sum(np.prod(c.dims) for c in model.graph.initializer) <= 4 * network.size + 10
    session = runtime.InferenceSession(str(tmp_path / "network.onnx"))
    assert_allclose(session.run(None, {"y": Y})[0], network(Y), atol=1e-11)


def test_compiling_and_evaluating_need_no_torch():
    code = (
        "import sys; from lognormal_uq import chaos, network;"
        "network.compile_layers(chaos.HermiteChaos([[2]], [1.0]), 0.1)([1.0]);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
