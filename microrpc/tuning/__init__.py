"""Find the fastest variant of a C function: build, check and time each on a set of boards."""
