"""What a call can raise. Each message names the cause and the remedy."""


class ClientError(Exception):
    """The base of every error that the client raises."""


class BadInput(ClientError, ValueError):
    """The input was refused, and would be refused again."""


class UnknownModel(ClientError):
    """No model of that name is served."""


class Unauthorized(ClientError):
    """The key is missing or wrong."""


class Overloaded(ClientError):
    """The server had no room for the request, however often it was sent before the deadline."""


class Unreachable(ClientError):
    """No server answered at the URL."""


class DeadlineExceeded(ClientError, TimeoutError):
    """The answer did not come in time."""


class ServerError(ClientError):
    """The server failed on a valid request."""
