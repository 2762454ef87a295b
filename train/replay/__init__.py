"""Experience that is kept: where rows lie, which are drawn, what is made of them, and their files."""
