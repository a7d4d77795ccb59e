"""Several servers that replicate, and the faults that they are given."""
