"""Replicas, syncs and restarts."""
