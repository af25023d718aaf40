"""Pairwise co-occurrences: how often two workers gave two answers to the same task."""
