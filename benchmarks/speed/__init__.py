"""The gateway and the model server under load. Start at __main__.py."""
