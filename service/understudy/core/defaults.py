"""The defaults that several commands, the servers and the client share."""

DEFAULT_STORE = "default"  # The store of a request or a command that names none.
LOOPBACK = "127.0.0.1"
GATEWAY_PORT, MODEL_PORT = 50051, 50052
TRIAL_HTTP_PORT = 8080  # `understudy up` uses this port if it is free.
