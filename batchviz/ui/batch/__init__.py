"""The pieces that show one batch: Overview, Slices, Timesteps and Episodes."""
