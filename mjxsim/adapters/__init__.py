"""An Env behind other libraries' interfaces. Adapters use only the public names of `mjxsim`."""
