"""The log-probabilities of the engine that sampled, and of the trainer."""
