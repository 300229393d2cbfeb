"""The searches of the RBF, Takagi-Sugeno and perceptron families."""
