"""Running Triton: finding it, starting it, watching it and stopping it."""
