"""Execute one case, and then its trials."""
