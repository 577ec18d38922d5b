"""Matrix Market files, plain or compressed."""
