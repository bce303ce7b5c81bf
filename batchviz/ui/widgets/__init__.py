"""Controls and containers that any page can use."""
