"""The hierarchical likelihood, its Monte Carlo estimators and their errors."""
