"""From the evidence that the probe collected on an update, to a capture that checks can judge.

`truth` makes a table of the env's log. `placing` finds which step each stored row is, and
`columns` and `flags` what each stored column is. `minibatches`, `wrappers` and `networks` sum up
the rest of the evidence, and `capture` puts it all together.
"""
