"""Sparse reconstruction: dictionaries, their solvers, and convolutional sparse coding."""
