"""Packs over an older bundle, again and again, with a SIGKILL at each line of the writing in turn."""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from tritonpack.bundle.packing import pack
from tritonpack.repository.layout import find


def die_at(count):
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == count:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace if frame.f_code.co_name in ("pack", "_payload", "guarded_scratch") else None

    sys.settrace(trace)


repository, older, recipient, root = map(Path, sys.argv[1:])
for count in itertools.count():
    (folder := root / str(count)).mkdir()
    shutil.copy(older, folder / "x.bundle")
    if not os.fork():
        die_at(count)
        pack(find(repository, "classify"), folder / "x.bundle", encrypt_to=[recipient])
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(status)
