"""The worker: RQ slots around one engine."""
