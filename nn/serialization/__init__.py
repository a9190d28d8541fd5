"""Serialization of models as JSON files, in the format that docs/format.md describes.

- `storage`: writing and reading the file.
- `document`: conversion between a model and the file's top-level JSON object.
- `architecture`: the description of a model's structure, and the construction of a model from it.
- `attributes`: the numeric attributes of a module other than its parameters.
- `encoding`: numbers, arrays and containers as JSON, with their types preserved.
"""
