from tritonpack_ensemble.triton import Decode as TritonPythonModel  # noqa: F401
