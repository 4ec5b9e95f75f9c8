"""Figures for people: tables, plots and pages. Text from users always stays text."""
