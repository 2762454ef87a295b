"""TorchRL's benchmark workloads, for both sides. `bench.suites.rl` runs them.

`returns`, `losses`, `replay` and `environments` each have `cases`, which yields a `case.Case` for each row.
"""
