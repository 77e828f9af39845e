"""Times bitlens beside its peers. See docs/performance.md."""
