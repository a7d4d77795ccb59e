"""The tests of the Python SDK, which they import from the checkout."""
