"""What the labels themselves say of the model: overlap, dependence, agreement, flags and scores."""
