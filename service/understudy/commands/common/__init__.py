"""What several commands share: options, the settings file and output. Start at options.py."""
