"""A small model of Volcano and Kueue, beside the bed's real cluster. docs/testing-kubernetes.md says what it covers."""
