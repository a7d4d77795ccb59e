"""Expiry, memory and idling."""
