"""An encoder of any other family, as a padded graph from `torch.onnx`."""

import logging
import warnings
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from typing import Any

import onnx_ir as ir

from tritonpack.checkpoint.reader import Checkpoint
from tritonpack.checkpoint.reference import load_reference
from tritonpack.errors import CheckpointError
from tritonpack.extras import need_torch
from tritonpack.graph.loader import harmless_tensors


def export_graph(checkpoint: Checkpoint) -> ir.Model:
    kind = checkpoint.config.model_type
    torch = need_torch(f"{kind} is not a family of the packed graph, and exporting it", "onnxscript")
    model = load_reference(checkpoint, harmless_tensors(checkpoint))
    names = ["input_ids", "attention_mask"] + ["token_type_ids"] * (checkpoint.token_types > 1)
    outputs = ["start_logits", "end_logits"] if checkpoint.behaviour.task == "qa" else ["output"]

    class Positional(torch.nn.Module):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, tensors: list[Any]) -> Any:
            return self.model(**dict(zip(names, tensors, strict=True)))[: len(outputs)]

    # Rows of different lengths, so that the trace takes the path that masks padding.
    example = checkpoint.tokenizer(["a b c d e f g", "a", "a b"], padding=True, return_tensors="pt")
    shape = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            program = torch.onnx.export(
                Positional().eval(),
                ([example[name] for name in names],),
                input_names=names,
                output_names=outputs,
                dynamic_shapes=([shape] * len(names),),
                dynamo=True,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise CheckpointError(
            f"torch.onnx cannot export this {kind} model ({cause}). Export it yourself, and build from the .onnx file."
        ) from None
    return program.model
