"""`mjxsim train` and its subcommands: flags and printing. `render.common.commands` lists them."""
