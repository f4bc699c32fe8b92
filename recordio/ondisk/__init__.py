"""The bytes on disk, as spec/FORMAT.md defines them."""
