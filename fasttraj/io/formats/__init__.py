"""The file formats other than delimited text."""
