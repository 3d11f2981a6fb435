"""Each operator's argument rules and `configure`, which all backends share. A backend adds `run`."""
