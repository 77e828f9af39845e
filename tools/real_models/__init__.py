"""Checks bitlens on real models quantized by the real tools. See docs/accuracy.md."""
