"""The whole job on a real table: `AutoCluster` and its steps."""
