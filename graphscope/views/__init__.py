"""Pictures and words for a graph, a step or a diff, with no user interface of their own."""
