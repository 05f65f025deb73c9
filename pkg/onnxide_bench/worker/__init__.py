"""What runs in a worker's process, page and Pyodide."""
