"""Analyse runs: pass rates with their uncertainty, failure signals, alignments, and the tables of steps and calls."""
