"""A model's components and weights, as TransformerLens shows and processes them."""
