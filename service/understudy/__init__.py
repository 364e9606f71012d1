"""A recommendation service that answers on time and says where the answer came from."""
