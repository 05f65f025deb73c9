"""The inside of the notebook's Python. Cells use the `notebook` module."""
