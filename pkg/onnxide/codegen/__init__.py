"""From a dispatch, and all that fuses into it, to WGSL."""
