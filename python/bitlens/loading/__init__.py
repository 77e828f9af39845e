"""From a name and options to a loaded engine, its configuration and its fingerprint."""
