"""The one machine of each cluster, on which bootstrap actions and steps really run."""
