from tritonpack_ensemble.triton import Tokenize as TritonPythonModel  # noqa: F401
