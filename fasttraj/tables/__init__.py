"""From the caller's table to grouped, ordered arrays, and back."""
