"""The pieces that show a language model's batch."""
