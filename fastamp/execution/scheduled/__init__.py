"""Correct AMP's schedule on one matrix: fitting it, testing its model, and applying it."""
