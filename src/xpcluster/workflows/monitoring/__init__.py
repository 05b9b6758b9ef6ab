"""Judging rows against a fit: how novel each is, where novelty lasts (alarms), and whether they have drifted."""
