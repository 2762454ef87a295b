"""PPO step that `bench.suites.ppo_step` times: one published problem, and its solution in each library.

Each library's module has `build()`, which returns a `problem.Solver`.
"""
