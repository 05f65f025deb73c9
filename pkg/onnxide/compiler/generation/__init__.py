"""What `generate` needs of the compiler: how a decoder is wired, and its two programs."""
