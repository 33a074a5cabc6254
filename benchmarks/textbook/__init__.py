"""The usual way to serve a classifier on Triton, as the baseline."""
