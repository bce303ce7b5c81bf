"""The ways in which flags, ids and observations disagree about where episodes end."""
