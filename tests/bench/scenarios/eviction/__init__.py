"""Servers at their memory limit."""
