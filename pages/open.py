"""Somewhere to drop files, and the samples."""

from batchviz.ui import start

start.welcome()
