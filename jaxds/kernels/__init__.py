"""The fast forms of the estimators' steps. Each is tested against a dense reference step."""
