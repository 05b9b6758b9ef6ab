"""Policy for threads, memory and temporary files, the cost of each device, and progress."""
