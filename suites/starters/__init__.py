"""A plain kernel under each contract. They run as bundled suites, and `kerncheck new --contract` copies them."""
