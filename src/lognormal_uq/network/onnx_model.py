"""A sparse network as an ONNX graph of standard operators.

Values are held as (neurons, batch). The rows of a layer are grouped by length and padded to a power
of two, so that each group is one Gather, Mul and ReduceSum; no matrix is made dense.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import IntArray

if TYPE_CHECKING:
    from .layers import Layers


def onnx_model(network: Layers) -> Any:
    """Return the model from "y", (batch, n_inputs), to "values", (batch, n_outputs), in float64."""
    try:
        from onnx import TensorProto, helper, numpy_helper
    except ImportError as error:
        raise ImportError("export to ONNX needs the `onnx` extra: pip install onnx.") from error
    nodes: list[Any] = []
    constants: list[Any] = []

    def apply(operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else constant(x) for x in inputs]
        nodes.append(helper.make_node(operator, names, [f"x{len(nodes)}"], **attributes))
        return f"x{len(nodes) - 1}"

    def constant(array: Any) -> str:
        constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(constants)}"))
        return str(constants[-1].name)

    x, axis = apply("Transpose", "y"), constant(np.array([1], np.int64))
    position: IntArray = np.arange(network.n_inputs)
    for layer, (matrix, bias) in enumerate(network.layers()):
        if layer:
            x = apply("Relu", x)
            x = x if network.power == 1 else apply("Pow", x, np.float64(network.power))
        lengths = np.diff(matrix.indptr)
        padded = 2 ** np.ceil(np.log2(lengths.clip(1))).astype(int)
        columns = np.append(position[matrix.indices], 0).astype(np.int32)
        weights, parts = np.append(matrix.data, 0.0), []
        for length in np.unique(padded):
            rows, k = np.flatnonzero(padded == length)[:, None], np.arange(length)
            entries = np.where(k < lengths[rows], matrix.indptr[rows] + k, -1)
            products = apply(
                "Mul", apply("Gather", x, columns[entries]), weights[entries][..., None]
            )
            parts.append(apply("ReduceSum", products, axis, keepdims=0))
        order = np.argsort(padded, kind="stable")
        if parts:
            x = apply("Add", apply("Concat", *parts, axis=0), bias[order, None])
        position = np.argsort(order)
    nodes.append(helper.make_node("Transpose", [apply("Gather", x, position)], ["values"]))

    def port(name: str, width: int) -> list[Any]:
        return [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["batch", width])]

    ports = port("y", network.n_inputs), port("values", network.n_outputs)
    graph = helper.make_graph(nodes, "network", *ports, constants)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="lognormal_uq")
