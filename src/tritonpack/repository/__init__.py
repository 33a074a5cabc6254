"""The model repository: its layout, its Triton configs, and how a version enters it."""
