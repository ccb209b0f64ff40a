"""The HTTP gateway and its web page."""
