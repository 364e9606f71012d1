"""Where orders come from: all that is not a local file is first copied into one."""
