"""Small steps that follow one from another, and so cannot be done on whole arrays. Every engine leaves them to
these kernels, on the host."""
