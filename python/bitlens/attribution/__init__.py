"""Estimates of patching from gradients: for the parts of an activation, and for edges."""

from bitlens.attribution.circuit import Circuit, Edge
from bitlens.attribution.edges import attribute_edges
from bitlens.attribution.nodes import attribute

__all__ = ["Circuit", "Edge", "attribute", "attribute_edges"]
