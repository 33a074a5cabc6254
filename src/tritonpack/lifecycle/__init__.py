"""A model's versions after their builds: listing, comparing, promoting and pruning them."""
