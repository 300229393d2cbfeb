"""C99, and the FMU around it."""
