"""What a case can check."""
