"""Passing a batch on: notes and downloads."""
