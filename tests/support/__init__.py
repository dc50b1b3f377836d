"""What the tiers that are written in Python share."""
