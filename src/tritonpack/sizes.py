"""Sizes as messages state them."""


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
