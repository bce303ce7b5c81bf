"""A language model's batch as the app and the report show it: rows, text, numbers and ranks."""
