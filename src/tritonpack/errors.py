"""What a command can fail with. Each message names the cause and the remedy, and each class its exit status."""


class TritonpackError(Exception):
    exit_status = 2


class CheckpointError(TritonpackError):
    """The checkpoint cannot be found, read or served faithfully."""


class RepositoryError(TritonpackError):
    """The model repository cannot be read or written."""


class BundleError(TritonpackError):
    """A bundle or a key cannot be written, read or trusted."""


class NewerFormat(TritonpackError):
    """A later tritonpack wrote to the repository, so this one must neither serve nor change it."""


class StartError(TritonpackError):
    """The server could not start."""


class GateFailed(TritonpackError):
    """The model does not give the answers that it must."""

    exit_status = 1


class ServerFailed(TritonpackError):
    """The server stopped working after it had started."""

    exit_status = 1
