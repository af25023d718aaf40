"""The estimators, one file each. They are pure functions on pytrees."""
