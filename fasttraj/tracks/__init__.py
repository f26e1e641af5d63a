"""A table seen as trajectories: grouped, put in order, and given its results back."""
