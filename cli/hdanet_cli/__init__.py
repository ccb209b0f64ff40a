"""The `hdanet` command."""
