"""The C++ SDK."""
