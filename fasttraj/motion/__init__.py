"""From points to motion: distances, gaps, faulty fixes and steps."""
