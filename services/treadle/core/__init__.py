"""The scheduler without I/O, clock or randomness: `decide` turns inputs into facts, and `apply` folds them."""
