"""Finds a model's replicas and calls them over gRPC or HTTP. Start at grpc_model.py."""
