"""`mjxsim train` and its subcommands: flags and printing."""
