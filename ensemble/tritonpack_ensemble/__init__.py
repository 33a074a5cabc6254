"""All that runs inside Triton: tokenize, schedule and pack, run the engine, decode."""

import os

# Both libraries read their switch when they are imported, and every part of tritonpack imports this package first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
