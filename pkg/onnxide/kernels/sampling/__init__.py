"""Resampling of images and signals."""
