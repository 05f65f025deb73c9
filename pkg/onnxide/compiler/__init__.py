"""Traces a graph into the segments of a plan."""
