"""Delimited text: its layout, its column types, reading and writing."""
