"""How a run is asked for: by flags, by a project's defaults, or through pytest."""
