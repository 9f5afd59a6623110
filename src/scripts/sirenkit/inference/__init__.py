"""Fitting: the posterior, the pipeline that samples it, and the checks of its result."""
