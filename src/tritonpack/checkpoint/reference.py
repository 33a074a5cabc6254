"""The checkpoint as transformers itself loads it."""

import re
from collections.abc import Sequence
from typing import Any

from tritonpack.checkpoint.reader import Checkpoint
from tritonpack.checkpoint.weights import refuse_misfits
from tritonpack.extras import need_torch


def load_reference(checkpoint: Checkpoint, harmless: Sequence[str]) -> Any:
    """In fp32. transformers fills a missing tensor with random values and drops a spare one; here both are errors."""
    torch = need_torch(f"Loading this {checkpoint.config.model_type} model in transformers")
    import transformers

    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", f"For{checkpoint.head}" if checkpoint.head else "").upper()
    classes = getattr(transformers, "_".join(filter(None, ["MODEL", name, "MAPPING"])))
    weights = checkpoint.weights()
    model, report = classes[type(checkpoint.config)].from_pretrained(
        None,
        config=checkpoint.config,
        state_dict={name: torch.from_numpy(weights.values(name)) for name in weights.names()},
        dtype=torch.float32,
        attn_implementation="eager",
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    missing = [name for name in report["missing_keys"] if checkpoint.head or not name.startswith("pooler.")]
    problems = [f"{name} is missing" for name in sorted(missing)]
    problems += [f"{name} has another shape than the config asks for" for name, *_ in report["mismatched_keys"]]
    refuse_misfits(problems, report["unexpected_keys"], harmless)
    return model.eval()
