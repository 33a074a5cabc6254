"""The errors whose messages may reach a caller or a log. None holds request text."""


class Refusal(Exception):
    """Fails one request, with the Triton error code `code`."""

    code: str


class InvalidInput(Refusal):
    code = "INVALID_ARG"


class Unavailable(Refusal):
    code = "UNAVAILABLE"


class LoadError(Exception):
    """A version cannot be served on this host."""
