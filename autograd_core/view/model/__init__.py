"""The data model of a computation graph, shared by diagrams and explanations."""
