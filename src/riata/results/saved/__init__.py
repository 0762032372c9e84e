"""The saved model: a JSON file that every later release opens. docs/file-format.md defines it.

Each module writes one part of the file (`describe_*`) and reads it back. A name in the file is a word of the
format, looked up in a fixed table: it is never that of a class or an attribute.
"""
