from tritonpack_ensemble.triton import Encode as TritonPythonModel  # noqa: F401
