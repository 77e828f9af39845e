"""From text to tokens and back, and continuing a text."""
