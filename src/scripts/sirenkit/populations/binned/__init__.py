"""The binned Gaussian processes."""
