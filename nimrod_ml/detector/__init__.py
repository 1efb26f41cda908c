"""What a detector covers, and what it makes of a particle."""
