"""The distributions that actions are drawn from, and what their log-probabilities must obey."""
