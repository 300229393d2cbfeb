"""The model file, and rule bases as text."""
