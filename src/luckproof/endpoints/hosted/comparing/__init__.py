"""An old name, until its last importer has moved."""
