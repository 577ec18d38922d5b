"""State evolution: the distribution of an algorithm's iterates as N → ∞."""
