"""What users ask for: a tournament, a profile, an export, a review."""
