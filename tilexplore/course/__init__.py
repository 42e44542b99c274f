"""Exercises and their checkers, and the lessons as web pages."""
