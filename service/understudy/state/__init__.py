"""The lists, catalogues and restrictions that all servers share. Start at snapshot.py."""
