"""Judges and prints what was measured."""
