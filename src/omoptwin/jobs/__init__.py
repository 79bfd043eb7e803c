"""One module per job of the workflow: it reads its inputs, calls the library and writes."""
