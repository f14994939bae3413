"""Build C into firmware or a module, through a cache."""
