"""What /metrics costs, and how true it is."""
