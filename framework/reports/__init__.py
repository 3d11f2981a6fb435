"""Reports. Each is a function of the stored records."""
