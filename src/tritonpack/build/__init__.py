"""`tritonpack build`: from a checkpoint to a proven version in the repository."""
