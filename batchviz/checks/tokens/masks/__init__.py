"""Which tokens are in the loss, and how responses end."""
