"""The long answer to `treadle why`, worked out by the searches that placing uses."""
