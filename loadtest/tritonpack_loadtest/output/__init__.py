"""A result written out, for people and for CI."""
