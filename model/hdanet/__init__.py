"""Image super-resolution: the same picture, larger."""
