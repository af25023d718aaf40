"""The Dawid-Skene model: its parameters, its likelihood, the vote, and simulation from it."""
