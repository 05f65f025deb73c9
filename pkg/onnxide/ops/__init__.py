"""One function an operator, one module a family. Every module here is imported on first use."""
