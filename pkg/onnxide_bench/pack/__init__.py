"""All that a checkout lacks on a Linux GPU host with no network."""
