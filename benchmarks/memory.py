"""How much memory a server takes."""

import psutil


def megabytes(pid: int) -> float:
    """The proportional set size of a process and all below it."""
    root = psutil.Process(pid)
    return sum(each.memory_full_info().pss for each in (root, *root.children(recursive=True))) / 1e6
