"""Spline networks: given structures, the greedy and the population searches, and the scoring that they share."""
