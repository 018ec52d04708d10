"""Tables: format detection, typed columns, splits and writers."""
