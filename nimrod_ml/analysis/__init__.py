"""From a table of events to the results, a section at a time. It opens no file."""
