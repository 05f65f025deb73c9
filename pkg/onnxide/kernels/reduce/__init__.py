"""Work along an axis: reductions, norms, scans and sorts."""
