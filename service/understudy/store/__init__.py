"""What is kept in Redis and in the state folder, and the copy of it that servers hold in memory."""
