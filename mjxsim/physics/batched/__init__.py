"""Our own physics stages, with the worlds on the last axis. Nothing outside `mjxsim.physics` imports them."""
