"""Where a request may run, and where it fits. A search changes nothing."""
