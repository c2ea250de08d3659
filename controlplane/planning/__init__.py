"""Device files and plans on disk, and what a user is told of them."""
