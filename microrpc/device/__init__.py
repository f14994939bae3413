"""One connected device: the link to it, what it can do, its memory, and the ways into its code."""
