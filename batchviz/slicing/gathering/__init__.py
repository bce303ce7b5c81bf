"""Slices that are any lists of rows: shuffled, drawn at random, or observed in a trainer."""
