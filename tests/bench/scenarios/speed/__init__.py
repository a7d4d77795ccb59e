"""CPU and latency under load."""
