"""Small pictures that need no script: a finding's evidence, and histograms for a table's rows.

Each is an SVG image that stretches to its box. It has no text, which the page puts around it, and
its colours suit both a light and a dark page.
"""
