"""The whole job on a real table: `AutoCluster` and its steps. chain.py shows how the steps follow each other."""
