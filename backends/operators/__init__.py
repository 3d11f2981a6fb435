"""The operator kit, and the rules and `configure` of each bundled operator. A backend adds `run`."""
