"""Batches of probability distributions, and quadrature over them. Independent of experiments."""
