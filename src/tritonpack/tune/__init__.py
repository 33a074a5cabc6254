"""`tritonpack tune`: serving settings, found by measuring on a real server."""
