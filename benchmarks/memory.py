"""How much memory a server takes."""

import psutil


def megabytes(pid: int, kind: str = "pss") -> float:
    """Of a process and all below it. "pss" moves when other processes map the same libraries, and "rss" does not."""
    root = psutil.Process(pid)
    return sum(getattr(each.memory_full_info(), kind) for each in (root, *root.children(recursive=True))) / 1e6
