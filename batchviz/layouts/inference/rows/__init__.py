"""Which stored rows are steps.

`ring` and `ring_evidence` find a buffer's unused slots, `masks` and `padding` the padding,
`idle_rows` the rows that an env spends after an end, `extra_rows` each episode's reset or final
observation, `episode_lengths` where flat rows divide into episodes, and `flattened` the rows of a
column that was stored without any.
"""
