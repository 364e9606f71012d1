"""Orders in, rankings and trained models out. Knows no gRPC and no Redis."""
