"""Small models with random weights, as the real exporters write them."""
