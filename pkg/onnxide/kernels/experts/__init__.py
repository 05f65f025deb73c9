"""Mixtures of experts: routing, and products in which each row meets its own matrix."""
