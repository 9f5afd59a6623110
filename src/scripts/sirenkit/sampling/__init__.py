"""Markov chain Monte Carlo on any differentiable density. Nothing here imports physics."""
