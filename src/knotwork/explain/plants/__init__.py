"""Dynamic models in words: summaries, rules and residual tests."""
