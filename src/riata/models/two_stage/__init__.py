"""Fits that select columns, or weigh them, by an earlier fit."""
