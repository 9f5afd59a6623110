"""Runs, their files, and the quantities that are computed from them."""
