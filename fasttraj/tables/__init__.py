"""One face for any table: its columns, times and geometry as Arrow arrays."""
