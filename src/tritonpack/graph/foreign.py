"""A padded graph that was written elsewhere. How to feed and read it is learnt from the graph."""

import re
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from tritonpack.checkpoint.reader import Checkpoint
from tritonpack.errors import CheckpointError
from tritonpack_ensemble.manifest import Behaviour, Precision, Role, Signature, Variant, Version

_ROLES: dict[Role, str] = {
    "attention_mask": "mask",
    "token_type_ids": "type|segment",
    "position_ids": "position",
    "input_ids": "ids|token|word|input",
}
"""Patterns for the inputs' names, tried in this order."""


def read_graph(path: Path) -> ir.Model:
    try:
        model = ir.load(path)
        if not model.graph.outputs:
            raise ValueError("it has no outputs")
        ir.external_data.load_to_model(model)
    except Exception as error:  # protobuf's errors share no base with the others.
        raise CheckpointError(f"{path} is not a whole ONNX model ({error}). Export or download it again.") from None
    if _has(model, "DynamicQuantize"):
        raise CheckpointError(
            f"{path.name} is dynamically quantized: one scale serves a whole batch, so each answer would depend on "
            "other callers' texts. Build from the fp32 file."
        )
    return model


def _has(model: ir.Model, pattern: str) -> bool:
    return any(re.match(pattern, node.op_type) for node in model.graph.all_nodes())


def is_quantized(model: ir.Model) -> bool:
    return _has(model, "QuantizeLinear|DequantizeLinear|QLinear|MatMulInteger")


def remove_rounding(model: ir.Model) -> None:
    """Makes a Q/DQ graph into the float model that it was trained beside, by passing over each Q, DQ pair."""
    for node in list(model.graph):
        quantized = node.inputs[0] if node.op_type == "DequantizeLinear" else None
        if quantized and (before := quantized.producer()) and before.op_type == "QuantizeLinear":
            node.op_type, node.domain = "Identity", ""
            node.attributes.clear()
            node.resize_inputs(1)
            node.replace_input_with(0, before.inputs[0])
    RemoveUnusedNodesPass()(model)
    if _has(model, "QuantizeLinear"):
        raise CheckpointError(
            "The graph has integer operators, so there is no float model to gate it against. "
            "Export it with QuantizeLinear and DequantizeLinear pairs."
        )


def describe_graph(model: ir.Model, checkpoint: Checkpoint) -> tuple[Signature, Behaviour]:
    behaviour, inputs = checkpoint.behaviour, _inputs(model)
    first = next(value for value in model.graph.inputs if inputs.get(value.name or "") == "input_ids")
    rows, length = first.shape or (None, None)
    if isinstance(rows, int):
        raise CheckpointError(f"The graph takes only batches of {rows}. Export it with a dynamic first axis.")
    if isinstance(length, int):
        behaviour = behaviour.model_copy(update={"max_tokens": min(length, behaviour.max_tokens)})
    outputs = _outputs(model, behaviour)
    per_token = _rank(outputs[0]) == 3 or len(outputs) == 2
    if behaviour.task == "embed" and not per_token:
        behaviour = behaviour.model_copy(update={"pooling": (), "stages": ()})  # The graph has them inside.
    signature = checkpoint.signature(False, inputs, tuple(str(value.name) for value in outputs), per_token)
    return signature.model_copy(update={"fixed_length": length if isinstance(length, int) else None}), behaviour


def _inputs(model: ir.Model) -> dict[str, Role]:
    values = [value for value in model.graph.inputs if not value.is_initializer()]
    names = [str(value.name) for value in values]
    found = {name: next((r for r, words in _ROLES.items() if re.search(words, name.lower())), None) for name in names}
    roles = {name: role for name, role in found.items() if role}
    distinct = set(roles.values())
    if (
        len(distinct) < len(names)
        or not {"input_ids", "attention_mask"} <= distinct
        or {*map(_rank, values)} - {2, None}
    ):
        raise CheckpointError(
            f"The graph's inputs ({', '.join(names)}) are not understood. Export it with input_ids, attention_mask, "
            "and token_type_ids if it needs them, each [batch, length]."
        )
    return roles


def _rank(value: ir.Value) -> int | None:
    return None if value.shape is None else len(value.shape)


def _outputs(model: ir.Model, behaviour: Behaviour) -> list[ir.Value]:
    def named(words: str, rank: int, width: int | None = None) -> list[ir.Value]:
        return [
            value
            for value in model.graph.outputs
            if re.search(words, str(value.name).lower())
            and value.shape is not None
            and len(value.shape) == rank
            and (not width or not isinstance(value.shape[-1], int) or value.shape[-1] == width)
        ]

    classes = len(behaviour.labels) or 1
    choices = {
        "classify": [named("logit", 2, classes), named("", 2, classes)],
        "rerank": [named("logit", 2, 1), named("", 2, 1)],
        "ner": [named("logit", 3, classes), named("", 3, classes)],
        "embed": [named("sentence_embedding", 2), named("last_hidden|token_embeddings", 3), named("", 3), named("", 2)],
        "features": [named("last_hidden|token_embeddings", 3), named("", 3)],
        "qa": [named("", 3, 2)],
    }[behaviour.task]
    spans = named("start", 2) + named("end", 2)
    if behaviour.task == "qa" and len(spans) == 2:
        return spans
    chosen = next((choice for choice in choices if len(choice) == 1), None)
    if not chosen:
        listed = ", ".join(f"{value.name} {value.shape}" for value in model.graph.outputs)
        raise CheckpointError(
            f"It is not clear which of the graph's outputs ({listed}) answers {behaviour.task}. "
            "Give the --task that it was trained for, or export it with that task's output alone."
        )
    producer = chosen[0].producer()
    if behaviour.task != "embed" and producer and producer.op_type in ("Softmax", "Sigmoid"):
        raise CheckpointError(f"The output {chosen[0].name} holds probabilities. Export the logits instead.")
    return chosen


def store_graph(model: ir.Model, draft: Version, precision: Precision) -> Variant:
    graph, weights = f"{precision}.standard.onnx", f"{precision}.weights"
    ir.save(model, draft.file(graph), external_data=weights)
    draft.file(weights).touch()
    size = sum(draft.file(name).stat().st_size for name in (graph, weights))
    return Variant(precision=precision, graphs={"standard": graph}, weights=weights, size=size)
