"""Tables of cells: splitting text, reading numbers, and finding the header and the body."""
