"""One module per command, each defining a function of the same name."""
