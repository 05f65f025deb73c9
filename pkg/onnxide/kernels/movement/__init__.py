"""Movement that a strided view cannot express."""
