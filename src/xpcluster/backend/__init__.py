"""Choosing an array library and a device, checking input, and moving arrays."""
