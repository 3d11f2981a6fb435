"""The bundled suites: declarations only."""
