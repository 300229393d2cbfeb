"""The searches for a Mamdani rule base: greedy growth, and bacteria."""
