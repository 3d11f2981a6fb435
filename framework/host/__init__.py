"""This process, and its files."""
