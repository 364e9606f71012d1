"""Reads the files that shops export: orders, catalogues and customer maps."""
