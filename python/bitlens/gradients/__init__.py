"""Passes that torch's autograd can follow: the engine's blocks, traced and then run in torch."""
