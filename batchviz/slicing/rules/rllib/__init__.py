"""The ways in which RLlib cuts a batch, one module each."""
