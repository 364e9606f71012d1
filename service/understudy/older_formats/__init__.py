"""Opens what earlier releases stored, one module for each thing stored. No other code knows how."""
