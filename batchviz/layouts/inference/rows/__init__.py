"""Which stored rows are steps, and not unused slots, padding, resets or final observations."""
