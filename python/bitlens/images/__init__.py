"""Pictures in a prompt, and drawings over them."""
