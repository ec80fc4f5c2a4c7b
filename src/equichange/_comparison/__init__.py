"""What a method that compares studies is given."""
