"""The public functions. Each is imported from its own module, so that none loads the others."""
