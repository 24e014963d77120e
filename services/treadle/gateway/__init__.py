"""REST, the stream of outputs, metrics and the web page. It keeps nothing of its own but its tokens."""
