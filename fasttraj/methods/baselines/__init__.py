"""Published methods and blind rules, to measure the others against."""
