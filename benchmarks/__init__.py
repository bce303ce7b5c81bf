"""Timings, each beside a peer or a floor taken in the same run. See docs/performance.md."""
