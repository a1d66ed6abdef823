"""Operators that only apply tables. The physics that fills the tables lives one level up."""
