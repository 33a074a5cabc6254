"""How the command line and the scripts end: with one line and an exit status, and tidily on SIGTERM."""

import ctypes
import signal
import sys
from collections.abc import Callable

from tritonpack.errors import TritonpackError

_PR_SET_PDEATHSIG = 1


def run(program: Callable[..., int | None], *arguments: str) -> None:
    # It then cleans up on SIGTERM as it does on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(program(*arguments))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        from tritonpack_client import ClientError
        from tritonpack_ensemble.errors import LoadError

        if not isinstance(error, TritonpackError | ClientError | LoadError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 2))


def ending_with_parent(number: signal.Signals) -> Callable[[], object]:
    """A `preexec_fn` by which a child gets that signal when the thread that started it ends, even by SIGKILL."""
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, number)
