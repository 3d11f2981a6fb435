"""Select cases, execute them and store their results."""
