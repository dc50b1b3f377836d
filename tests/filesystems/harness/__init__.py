"""Starts real filesystems, and runs feedbench on them."""
