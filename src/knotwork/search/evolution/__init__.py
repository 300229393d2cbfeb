"""The one population loop, with its settings and checkpoints."""
