"""EXIF, XMP and plain text: reading them, and choosing what goes on to the result."""
