"""Following an update's PyTorch operations, to learn what each loss was made of.

`tracer` shows each operation to a `tracing.Trace`, which keeps `marks` on tensors. The rules in
`value_events` and `policy_events` note the operations that may be slips.
"""
