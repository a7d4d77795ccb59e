"""Tests of `lapse import`, against real servers."""
