"""How the gateway asks a model: batches, the breaker, and each protocol."""
