"""Sends the same requests to Lapse and to real servers, and compares what they do."""
