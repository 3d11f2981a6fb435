"""Where cases run: this process, worker processes or a cluster."""
