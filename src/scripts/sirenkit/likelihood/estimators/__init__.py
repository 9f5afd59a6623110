"""Implementations of ``Estimator``: the per-sample sum, and its compressed forms."""
