"""What the gateway and the workers share: job records, the queue, the file store, settings and counters."""
