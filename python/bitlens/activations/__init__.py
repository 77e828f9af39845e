"""Hook points, the hooks on them, the batches that call those, and the caches that they fill."""
