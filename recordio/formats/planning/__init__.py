"""From files of any format to pieces of records, for `convert`, `cat`, `inspect` and `preview`."""
