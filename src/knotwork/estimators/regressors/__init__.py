"""The scikit-learn regressors: `base` joins what they share, and each family adds its settings."""
