"""The gateway's log events, metrics and traces. Start at telemetry.py."""
