"""Puts servers under load, and checks their replies."""
