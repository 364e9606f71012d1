"""What the gateway and the model server share: processes, threads, listening and the log."""
