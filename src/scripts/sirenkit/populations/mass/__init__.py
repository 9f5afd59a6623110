"""Parametric mass distributions."""
