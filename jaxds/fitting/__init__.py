"""From a user's data and options to a result: the table of methods, `fit` and saved models."""
