"""The work behind the commands that the data team and operators run."""
