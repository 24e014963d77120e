"""The indexes that make up the state, each with one subject."""
