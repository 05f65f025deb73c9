"""Real models, fetched into a cache (`catalogue`), and tiny ones of the same kinds (`tiny`)."""
