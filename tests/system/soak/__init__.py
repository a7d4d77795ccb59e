"""A long, seeded load on nodes that are short of memory or disk."""
