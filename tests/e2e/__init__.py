"""Tests of the shipped program, as a user runs it."""
