"""From the evidence that the probe collected on an update, to a capture that checks can judge.

In the order in which `capture` uses them:

1. `truth` makes a table of the env's log. `stored` is an array of the trainer's, which `packed`
   may split. `unstored` lends the env's steps to a script that keeps none.
2. `placing` finds which step each stored row is.
3. `columns` and `flags` find what each column is, by the tests of `fits`, as `matches`.
   `batches` takes the best placement, and adds the columns that the env knows nothing of.
4. `minibatches` finds each loss's rows, and `plans` hands them to the slicing checks.
5. `losses`, `objectives`, `policies`, `time_limits`, `wrappers` and `networks` sum up the rest as
   the facts that `checks.job.facts` lists. `source_lines` names their lines.
6. `table` lays out the capture's columns.
"""
