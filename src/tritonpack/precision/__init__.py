"""Lower precisions, and the proof that each gives the original model's answers."""
