"""The messages and stubs that `make stubs` generates. Read protos/ in their place."""
