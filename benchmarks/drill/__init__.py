"""The fault drill: every answer is checked while everything around the gateways fails."""
