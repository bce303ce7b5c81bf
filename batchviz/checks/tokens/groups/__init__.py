"""Sampling, rewards and advantages, group by group."""
