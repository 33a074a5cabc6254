"""A checkpoint as ONNX graphs: written for packed rows where the family is known, and padded otherwise."""
