"""`identify`, and the `Plant` that it returns."""
