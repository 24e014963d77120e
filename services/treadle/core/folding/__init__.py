"""What each fact does to the state. `apply` chooses among these."""
