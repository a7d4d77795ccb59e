"""The Python SDK beside other clients."""
