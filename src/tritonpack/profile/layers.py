"""Which layer each node of a graph belongs to, read from the names of its nodes and weights."""

import re
from pathlib import Path

import onnx_ir as ir

UNNAMED, EMBEDDINGS, HEAD = -2, -1, 1_000_000
"""All of a graph that names no layer; what comes before the first layer; and what comes after the last."""
_NAMES = {UNNAMED: "whole graph", EMBEDDINGS: "embeddings, masks", HEAD: "head"}
_LAYER = re.compile(r"(?<![a-z])(?:layers?|blocks?|h)[._/](\d+)")


def layer_name(layer: int) -> str:
    return _NAMES.get(layer, f"layer {layer}")


def layers_of(written: Path, optimized: Path, is_decoder: bool) -> dict[str, int]:
    """By the name of each node that ONNX Runtime runs.

    Its optimizer renames what it fuses, but a fused node still gives the value that the written graph named.
    """
    by_value = _by_value(ir.load(written).graph, is_decoder)
    found: dict[str, int] = {}
    for node in reversed(ir.load(optimized).graph):
        own = [by_value[value.name] for value in node.outputs if value.name in by_value]
        users = [found.get(str(user.name), HEAD) for user in node.successors()]
        found[str(node.name)] = min(own or users, default=HEAD) if by_value else UNNAMED
    return found


def _by_value(graph: ir.Graph, is_decoder: bool) -> dict[str | None, int]:
    named = {node: layer for node in graph if (layer := _named_layer(node, is_decoder)) is not None}
    layers: dict[ir.Node, int] = {}
    last, past_last = next(reversed(named), None), False
    for node in graph if named else ():
        latest = max((layers.get(before, EMBEDDINGS) for before in node.predecessors()), default=EMBEDDINGS)
        # A layer whose norms come first ends in a sum that has no weight.
        layers[node] = named.get(node, HEAD if past_last and node.op_type != "Add" else latest)
        past_last |= node is last
    return {value.name: layer for node, layer in layers.items() for value in node.outputs}


def _named_layer(node: ir.Node, is_decoder: bool) -> int | None:
    weights = (value.name for value in node.inputs if value and value.is_initializer())
    # torch.onnx keeps a node's module in its name or, since it exports with dynamo, in its metadata.
    for name in filter(None, (node.name, node.metadata_props.get("namespace"), *weights)):
        # A translator's encoder ends in the decoder's keys and values, which are its head.
        if (match := _LAYER.search(name)) and (is_decoder or "decoder" not in name):
            return int(match[1])
    return None
