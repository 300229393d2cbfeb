"""What the population loop evolves in a spline network: trees, linear genes, knots and merged cells."""
