"""How advantages and returns are summed, rightly and wrongly."""
