"""A diagnosis as text, Markdown or HTML."""
