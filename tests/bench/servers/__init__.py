"""Starts the servers that are measured, and talks to them."""
