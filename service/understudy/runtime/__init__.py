"""What the gateway and the model server share: transports, threads and the log.

Start at server.py.
"""
