"""Stops, the trips between them, and the places where they recur."""
