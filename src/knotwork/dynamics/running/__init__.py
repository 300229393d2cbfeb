"""What any fitted dynamic model can do: find its state, run, predict, rest and measure itself."""
