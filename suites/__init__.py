"""The bundled suites, and the contracts."""
