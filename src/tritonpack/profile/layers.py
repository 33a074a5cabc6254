"""Which layer each node of a graph belongs to, read from the names of its nodes and weights."""

import re
from pathlib import Path
from typing import NamedTuple

import onnx_ir as ir

from tritonpack.profile.spans import Span

UNNAMED, EMBEDDINGS, HEAD = -2, -1, 1_000_000
"""All of a graph that names no layer; what comes before the first layer; and what comes after the last."""
_NAMES = {UNNAMED: "whole graph", EMBEDDINGS: "embeddings, masks", HEAD: "head"}
_LAYER = re.compile(r"(?<![a-z])(?:layers?|blocks?|h)[._/](\d+)")


class Place(NamedTuple):
    """Places sort in the order in which they run."""

    in_decoder: bool
    layer: int

    def name(self, translates: bool) -> str:
        return ("decoder " if self.in_decoder else "encoder ") * translates + _NAMES.get(
            self.layer, f"layer {self.layer}"
        )


class Operator(NamedTuple):
    """One run of one node. Its span is named for the node's type."""

    span: Span
    place: Place


def optimized_layers(written: Path, optimized: Path, is_decoder: bool) -> dict[str, int]:
    """By the name of each node that ONNX Runtime runs.

    Its optimizer renames what it fuses, but a fused node still gives the value that the written graph named.
    """
    by_value = written_layers(written, is_decoder)
    found: dict[str, int] = {}
    for node in reversed(ir.load(optimized).graph):
        own = [by_value[value.name] for value in node.outputs if value.name in by_value]
        users = [found.get(str(user.name), HEAD) for user in node.successors()]
        found[str(node.name)] = min(own or users, default=HEAD) if by_value else UNNAMED
    return found


def written_layers(path: Path, is_decoder: bool) -> dict[str | None, int]:
    """By the name of each node, and of each value that one gives. Empty if the graph names no layer."""
    graph = ir.load(path).graph
    named = {node: layer for node in graph if (layer := _named_layer(node, is_decoder)) is not None}
    layers: dict[ir.Node, int] = {}
    last, past_last = next(reversed(named), None), False
    for node in graph if named else ():
        latest = max((layers.get(before, EMBEDDINGS) for before in node.predecessors()), default=EMBEDDINGS)
        # A layer whose norms come first ends in a sum that has no weight.
        layers[node] = named.get(node, HEAD if past_last and node.op_type != "Add" else latest)
        past_last |= node is last
    return {
        name: layer for node, layer in layers.items() for name in (node.name, *(each.name for each in node.outputs))
    }


def _named_layer(node: ir.Node, is_decoder: bool) -> int | None:
    weights = (value.name for value in node.inputs if value and value.is_initializer())
    # torch.onnx keeps a node's module in its name or, since it exports with dynamo, in its metadata.
    for name in filter(None, (node.name, node.metadata_props.get("namespace"), *weights)):
        # A translator's encoder ends in the decoder's keys and values, which are its head.
        if (match := _LAYER.search(name)) and (is_decoder or "decoder" not in name):
            return int(match[1])
    return None
