"""Foreign traces and queue files, turned into event files and configurations."""
