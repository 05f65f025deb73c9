"""Plans that run with no Python. docs/saved-plans.md describes the file."""
