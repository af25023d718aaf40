"""What can be learned about the labels and about a fit."""
