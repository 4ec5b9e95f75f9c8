"""Files that are more than a sentence a line: tables, translation memories and test sets."""
