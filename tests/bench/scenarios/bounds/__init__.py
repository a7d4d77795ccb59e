"""Large values, greedy clients and long jobs, which must not cost more than they need."""
