"""Where data lives: stores, listings, partition keys, reading and publishing."""
