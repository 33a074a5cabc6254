"""Which way a checkpoint takes to its graphs."""

from tritonpack.build.encoding import Packed, Padded
from tritonpack.build.translating import Translating
from tritonpack.build.ways import Say, Way
from tritonpack.checkpoint.reader import Checkpoint
from tritonpack.graph.export import export_graph
from tritonpack.graph.families import FAMILIES
from tritonpack.graph.foreign import read_graph
from tritonpack_ensemble.manifest import Version


def find_way(draft: Version, checkpoint: Checkpoint, say: Say) -> Way:
    kind = checkpoint.config.model_type
    if checkpoint.behaviour.generation:
        return Translating(draft, checkpoint)
    if checkpoint.files.onnx:
        return Padded(
            draft, checkpoint, read_graph(checkpoint.files.onnx), f"the graph in {checkpoint.files.onnx.name}"
        )
    if kind in FAMILIES:
        return Packed(draft, checkpoint)
    say(f"{kind} is not a family of the packed graph. Exporting it with torch.onnx")
    return Padded(draft, checkpoint, export_graph(checkpoint), "exported with torch.onnx")
