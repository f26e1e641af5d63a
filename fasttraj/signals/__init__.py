"""From fixes to signals: thinning, channels, and choosing and placing cuts."""
