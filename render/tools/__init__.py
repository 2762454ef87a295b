"""Looking at, converting and pruning splat files: `mjxsim render`."""
