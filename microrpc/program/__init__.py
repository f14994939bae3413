"""The C on a device, as Python sees it: modules, functions and values."""
