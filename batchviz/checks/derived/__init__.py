"""What several checks work out from a batch, each part once."""
